"""The resource of a database pool: one connection, from its making to its end."""

import asyncio
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any
from weakref import WeakValueDictionary

from millpond import ConfigError

from ._driver import Driver, driver_for, known_drivers
from ._handles import Ended, Handle, Loan, handle_class
from ._session import SessionDriver
from ._settings import Settings, carried_out, resolved
from ._watch import Statement, statements_of, watching

#: How long to wait before each request to cancel. The first gives our own reset time to end, and
#: there are more since one is lost if it overtakes its query.
_PAUSES = (0.02, 0.2, 0.2, 0.2)
_SECONDS_BETWEEN_LOOKS = 0.002
_ENDED = Ended()

#: By the id of the connection, which its driver keeps alive.
_drivers: WeakValueDictionary[int, Driver] = WeakValueDictionary()


async def watched(
    settings: Settings, make: Callable[[], Any], given_by: Callable[[Any], Any] = lambda it: it
) -> tuple[Any, list[Statement]]:
    """What `make` gives, and the statements that its connection ran if a wipe could undo them."""
    drivers = [
        it for it in known_drivers() if issubclass(it, SessionDriver) and settings.resets_session
    ]
    with watching([patch for driver in drivers for patch in driver.patches()]):
        given = given_by(made := await resolved(make()))
        kind = driver_for(given)
        statements = statements_of(kind.find_in(given))
    if id(given) in _drivers:  # It may be lent, so we must not touch it.
        raise ConfigError("connect returned the same connection twice; it must make a new one")
    if statements is not None or not (settings.resets_session and issubclass(kind, SessionDriver)):
        return made, statements or []
    await resolved(made.close())
    if kind in drivers:
        raise ConfigError("connect must make a new connection, with its driver's own connect()")
    return await watched(settings, make, given_by)  # It has only now imported its driver.


class Pooled:
    def __init__(self, driver: Driver, statements: list[Statement]) -> None:
        self.driver = _drivers[id(driver.given)] = driver
        self.handle_class = handle_class(driver)
        self.handle: Handle | None = None
        self.loan = Loan(driver)
        self.needs_reset = False
        for sql, values in statements:
            if isinstance(driver, SessionDriver):
                driver.session.hear(sql, [it if isinstance(it, str) else None for it in values])

    async def open(self) -> None:
        await self.driver.open()
        if not self.driver.settings.resets_session:  # Then the setup is not applied again.
            self.driver.note_client()

    def lend(self) -> Handle:
        if self.needs_reset:
            raise ConfigError("the adapter's reset was replaced; add yours with hooks(reset=...)")
        self.loan = Loan(self.driver)
        self.handle = self.handle_class(self.driver.given, self.loan)
        return self.handle

    def revoke(self) -> None:
        self.needs_reset = self.loan.is_over = True
        if self.handle is not None:
            vars(self.handle)["_millpond_target"] = _ENDED

    def is_broken(self) -> bool:
        driver, loan = self.driver, self.loan
        if driver.is_broken() or driver.is_busy():
            return True
        # Before a loan: whoever kept the driver's own object may have used it since.
        return bool(loan.calls or loan.is_spoiled) if self.needs_reset else driver.is_disturbed()

    def reset(self) -> Any:
        self.needs_reset = False
        if self.loan.cursors and not self.driver.is_async:
            for cursor in list(self.loan.cursors):  # An open one can hold a lock.
                with suppress(Exception):
                    cursor._millpond_target.close()
        return self.driver.reset()

    async def cancel(self) -> None:
        with suppress(Exception):  # The server may be gone, and then so is its work.
            await resolved(self.driver.cancel())

    def abort(self) -> None:
        """Only shutting the socket would leave the server at work. Asking it may hang in turn."""
        asking = threading.Thread(target=carried_out, args=[self.cancel(), False], daemon=True)
        try:
            asking.start()
            asking.join(_PAUSES[-1])
        finally:
            self.driver.abort()

    async def stop(self) -> None:
        """Cancels what the server is doing, and returns only once no call is running, since closing
        frees the memory and the descriptor beneath one."""
        driver, calls = self.driver, self.loan.calls
        sleep = asyncio.sleep if driver.is_async else time.sleep

        def is_at_work() -> bool:
            # With no handle, we cannot know that no call is about to read the answer.
            is_answered = self.handle and driver.open_socket() and driver.has_input()
            return bool(calls or (driver.is_busy() and not is_answered))

        try:
            for pause in _PAUSES:
                deadline = time.monotonic() + pause
                while is_at_work() and time.monotonic() < deadline:
                    await resolved(sleep(_SECONDS_BETWEEN_LOOKS))
                if is_at_work():
                    await self.cancel()
        finally:
            if calls:
                driver.abort()
            while calls:
                await resolved(sleep(_SECONDS_BETWEEN_LOOKS))
            _drivers.pop(id(driver.given), None)

    async def destroy(self, own: Callable[[Any], object] | None) -> None:
        try:
            await self.stop()
            await resolved(own and own(self.driver.given))
        finally:
            if not self.loan.calls:
                await resolved(self.driver.close())
