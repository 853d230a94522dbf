"""The resource of a database pool: one connection, from its making to its end."""

import asyncio
import os
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any
from weakref import WeakValueDictionary

from millpond import ConfigError, PermanentError
from millpond._signals import may_be_interrupt

from ._driver import Driver, driver_for, known_drivers
from ._handles import Ended, Loan, forwarder_class, twin_classes
from ._session import SessionDriver
from ._settings import Settings, carried_out, resolved
from ._watch import Statement, statements_of, watching

#: How long to wait before each request to cancel. The first gives our own reset time to end, and
#: there are more since one is lost if it overtakes its query.
_PAUSES = (0.02, 0.2, 0.2, 0.2)
_SECONDS_BETWEEN_LOOKS = 0.002
_ENDED = Ended()

#: By the id of the connection, which each keeps alive.
_pooled: "WeakValueDictionary[int, Pooled]" = WeakValueDictionary()


def _end_inherited_loans() -> None:
    """A child that leaves a `with connection` would commit or roll back its parent's work."""
    for each in list(_pooled.values()):
        each.loan.shut()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_end_inherited_loans)


async def watched(
    settings: Settings, make: Callable[[], Any], given_by: Callable[[Any], Any] = lambda it: it
) -> tuple[Any, list[Statement]]:
    """What `make` gives, and the statements that its connection ran if a wipe could undo them."""
    drivers = [
        it for it in known_drivers() if issubclass(it, SessionDriver) and settings.resets_session
    ]
    with watching([patch for driver in drivers for patch in driver.patches()]):
        try:
            made = await resolved(make())
        except Exception as error:
            if any(it.is_permanent(error) for it in known_drivers()):
                raise PermanentError(error) from error
            raise
        kind = driver_for(given := given_by(made))
        statements = statements_of(kind.find_in(given))
    if id(given) in _pooled:  # It may be lent, so we must not touch it.
        raise ConfigError("connect returned the same connection twice; it must make a new one")
    if statements is not None or not (settings.resets_session and issubclass(kind, SessionDriver)):
        return made, statements or []
    await resolved(made.close())
    if kind in drivers:
        raise ConfigError("connect must make a new connection, with its driver's own connect()")
    return await watched(settings, make, given_by)  # It has only now imported its driver.


class Pooled:
    def __init__(self, driver: Driver, statements: list[Statement]) -> None:
        self.driver = driver
        given, self.ended_class = driver.given, None
        if driver.io_methods and given is driver.connection:
            self.handle_class, self.ended_class = twin_classes(type(given), type(driver))
        else:
            self.handle_class = forwarder_class(type(given), given.__class__, type(driver))
        self.handle: Any = None
        self.loan = Loan()
        self.needs_reset = False
        _pooled[id(given)] = self
        for sql, values in statements:
            if isinstance(driver, SessionDriver):
                driver.session.hear(sql, [it if isinstance(it, str) else None for it in values])

    async def open(self) -> None:
        await self.driver.open()
        if not self.driver.settings.resets_session:  # Then the setup is not applied again.
            self.driver.note_client()

    def lend(self) -> Any:
        if self.needs_reset:
            raise ConfigError("the adapter's reset was replaced; add yours with hooks(reset=...)")
        self.loan, self.handle = loan, handle = Loan(), self.handle_class()
        loan.driver = driver = self.driver
        if self.ended_class:
            handle._millpond_target, handle._millpond_loan = driver.given, loan
            handle.__dict__ = getattr(driver.given, "__dict__", {})
        else:
            vars(handle).update(_millpond_target=driver.given, _millpond_loan=loan)
        return handle

    def revoke(self) -> None:
        self.needs_reset, handle = True, self.handle
        self.loan.shut()
        if self.ended_class:
            handle._millpond_target, handle.__dict__ = _ENDED, {}
            handle.__class__ = self.ended_class
        else:
            vars(handle)["_millpond_target"] = _ENDED

    def is_broken(self) -> bool:
        if self.needs_reset and (self.loan.calls or self.loan.is_spoiled):
            return True
        return self.driver.is_unfit(self.needs_reset)

    def close_in_child(self) -> list[int]:
        return self.driver.descriptors()

    def is_in_step(self) -> bool:
        return not (self.loan.calls or self.loan.is_in_doubt or self.driver.is_busy())

    def reset(self) -> Any:
        self.needs_reset = False
        if self.loan.cursors and not self.driver.is_async:
            self.close_cursors([it() for it in self.loan.cursors.copy()])
        return self.driver.reset()

    def close_cursors(self, handles: list[Any]) -> None:
        """An open one can hold a lock."""
        for handle in filter(None, handles):
            try:
                handle._millpond_target.close()
            except Exception as error:
                if may_be_interrupt(error):
                    raise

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
        driver, loan = self.driver, self.loan
        sleep = asyncio.sleep if driver.is_async else time.sleep

        def is_at_work() -> bool:
            # With no handle, we cannot know that no call is about to read the answer.
            is_answered = self.handle and driver.open_socket() and driver.has_input()
            return bool(loan.calls or (driver.is_busy() and not is_answered))

        try:
            for pause in _PAUSES:
                deadline = time.monotonic() + pause
                while is_at_work() and time.monotonic() < deadline:
                    await resolved(sleep(_SECONDS_BETWEEN_LOOKS))
                if is_at_work():
                    await self.cancel()
        finally:
            if loan.calls:
                driver.abort()
            while loan.calls:
                await resolved(sleep(_SECONDS_BETWEEN_LOOKS))
            _pooled.pop(id(driver.given), None)

    async def destroy(self, own: Callable[[Any], object] | None) -> None:
        try:
            await self.stop()
            await resolved(own and own(self.driver.given))
        finally:
            if not self.loan.calls:
                await resolved(self.driver.close())
                if self.ended_class and self.handle is not None and not self.driver.is_async:
                    # Its `__del__` then runs on this worker, where it can swallow no time limit.
                    del self.loan.driver
