"""What the pool does for a connection of any DB-API driver, and which subclass knows better."""

import sys
from collections.abc import Collection
from contextlib import closing
from copy import copy
from importlib import import_module
from inspect import iscoroutinefunction
from typing import Any, ClassVar

from millpond import ConfigError
from millpond._signals import dbapi_module_of, may_be_interrupt

from ._settings import Settings, carried_out, resolved
from ._sockets import input_probe, shut_down

# No one query suits every database: Oracle, Db2, Firebird and HANA each need a table.
_PINGS = ("", " from dual", " from sysibm.sysdummy1", " from rdb$database", " from dummy")
_PACKAGES = ("psycopg", "psycopg2", "pg8000", "asyncpg", "pymysql", "sqlite3")


class Driver:
    """Looks after one `connection`. With `is_async`, a method that does I/O gives an awaitable."""

    connection_type: ClassVar[Any] = object
    is_async = False
    #: The client's settings that go back to what `connect` left, in this order.
    attributes: tuple[str, ...] = ("autocommit", "isolation_level", "row_factory")
    #: Methods whose effect no reset undoes. A borrower's call of one retires the connection.
    lasting_methods: Collection[str] = ()
    #: A method that wrappers pass on, and whose `__self__` is thus the connection within.
    own_method = ""
    #: The methods that all its I/O goes through. If they are known, its code runs with the handle
    #: as `self`, and so makes cursors and transactions that end with the handle.
    io_methods: Collection[str] = ()
    handle_members: ClassVar[dict[str, Any]] = {}

    def __init__(self, given: Any, settings: Settings) -> None:
        #: `given` is what `connect` returned, which may be a wrapper of `connection`.
        self.given, self.connection, self.settings = given, self.find_in(given), settings
        self.socket = self.open_socket()
        self.has_input = bool if self.socket is None else input_probe(self.socket)
        self.pings: tuple[str, ...] = _PINGS

    @classmethod
    def find_in(cls, given: Any) -> Any:
        inner = getattr(getattr(given, cls.own_method, None), "__self__", given)
        return inner if isinstance(inner, cls.connection_type) else None

    @classmethod
    def is_in_step(cls, connection: Any, error: BaseException) -> bool:
        """Whether no reply is on its way, for a plain pool whose block has raised `error`."""
        # A generator is left between calls, but a coroutine may be closed in the middle of one.
        return isinstance(error, GeneratorExit) and not iscoroutinefunction(connection.rollback)

    @classmethod
    def is_permanent(cls, error: Exception) -> bool:
        """Whether `error`, which `connect` raised, is this driver's and is not worth retrying."""
        return False

    async def open(self) -> None:
        self.note_client()
        await self.set_up()

    async def set_up(self) -> None:
        if self.settings.setup is not None:
            await resolved(self.apply(self.settings.setup))
            await resolved(self.commit())

    def apply(self, setup: Any) -> Any:
        return self.run(setup) if isinstance(setup, str) else setup and setup(self.given)

    def note_client(self) -> None:
        present = (name for name in self.attributes if hasattr(self.connection, name))
        values = ((name, getattr(self.connection, name)) for name in present)
        self.client = {name: copy(it) if isinstance(it, dict | set) else it for name, it in values}

    def restore_client(self) -> None:
        for name, value in self.client.items():
            if (current := getattr(self.connection, name)) == value:
                continue
            if isinstance(value, dict | set):
                current.clear()
                current.update(value)
            else:
                setattr(self.connection, name, value)

    def run(self, sql: str) -> Any:
        with closing(self.connection.cursor()) as cursor:
            cursor.execute(sql)
            return cursor.fetchall() if getattr(cursor, "description", None) else None

    def commit(self) -> Any:
        return getattr(self.connection, "commit", bool)()

    def roll_back(self) -> Any:
        try:
            # DB-API lets a database with no transactions leave the method out, or refuse it.
            return getattr(self.connection, "rollback", bool)()
        except Exception as error:
            errors = dbapi_module_of(error) or self.connection
            if not isinstance(error, getattr(errors, "NotSupportedError", ())):
                raise

    def wipe(self) -> Any:
        """Clears what a borrower may have left on the session. `setup` is applied after it."""

    def reset(self) -> Any:
        """To leave the reset to a worker, return `millpond.DEFERRED`."""
        return self.finish_reset(None)

    def finish_reset(self, timeout: float | None) -> Any:
        return carried_out(self.put_back(), self.is_async)

    async def put_back(self) -> None:
        # In this order, because switching autocommit on commits.
        await resolved(self.roll_back())
        self.restore_client()
        if self.settings.resets_session:
            await resolved(self.wipe())
            await self.set_up()

    def ping(self) -> Any:
        errors = []
        for table in self.pings:
            try:
                self.run("select 1" + table)
            except Exception as error:
                errors.append(error)
            else:
                self.pings = (table,)
                return self.roll_back()
        raise errors[0]

    def fileno(self) -> Any:
        return self.connection.fileno()

    def open_socket(self) -> int | None:
        try:
            number = self.fileno()
        except AttributeError:
            return None
        except Exception as error:
            if may_be_interrupt(error):
                raise
            return None
        return number if isinstance(number, int) and number >= 0 else None

    def note_call(self, name: str, args: tuple[Any, ...]) -> None:
        """A handle is passing on a call, or giving away the connection itself."""

    def descriptors(self) -> list[int]:
        """Those of which a forked child must close its copies."""
        return [] if self.socket is None else [self.socket]

    def note_error(self, error: BaseException) -> None:
        """A borrower's call raised `error`."""

    def leaves_doubt(self, error: BaseException) -> bool:
        """Whether a call that raised `error` may have been cut short, with nothing to show it."""
        module = dbapi_module_of(error)
        if module is None or isinstance(error, module.OperationalError):  # such as a timeout
            return True
        return not isinstance(error, module.DatabaseError)

    def is_busy(self) -> bool:
        """Whether the server may still be at work on a request."""
        return False

    def is_broken(self) -> bool:
        is_closed = getattr(self.connection, "closed", None) is True
        return is_closed or (self.socket is not None and self.open_socket() != self.socket)

    def is_unfit(self, is_returning: bool) -> bool:
        return self.is_broken() or self.is_busy() or (not is_returning and self.is_disturbed())

    def is_disturbed(self) -> bool:
        """Whether it was touched since its reset."""
        return self.has_hung_up()

    def has_hung_up(self) -> bool:
        """A server tells an idle client only goodbye."""
        return bool(self.has_input())

    def cancel(self) -> Any:
        """Asks the server to stop, perhaps while another thread is using the connection."""
        return getattr(self.connection, "cancel", bool)()

    def abort(self) -> None:
        """Unblocks a call that hangs."""
        if self.socket is not None and self.open_socket() == self.socket:
            shut_down(self.socket)

    def close(self) -> Any:
        return self.given.close()


_registered: list[type[Driver]] = []


def register(driver: type[Driver]) -> type[Driver]:
    """Has this subclass of `Driver` look after new connections of its `connection_type`."""
    if getattr(driver, "connection_type", object) is object or not issubclass(driver, Driver):
        raise ConfigError("register takes a subclass of Driver that sets connection_type")
    _registered.insert(0, driver)
    return driver


def known_drivers() -> list[type[Driver]]:
    """Our module for a package is imported only once the program has imported that."""
    modules = [import_module(f"._{it}", __package__) for it in _PACKAGES if sys.modules.get(it)]
    return [*_registered, *(driver for module in modules for driver in module.DRIVERS)]


def driver_for(given: Any) -> type[Driver]:
    return next((it for it in known_drivers() if it.find_in(given) is not None), Driver)
