"""asyncpg. It has no public way to its listeners, its prepared statements or its transport."""

from operator import attrgetter
from typing import Any, ClassVar

import asyncpg

from ._handles import cursor_handle, guarded
from ._session import SessionDriver, require_version
from ._watch import Statement

_SENDERS = ("execute", "executemany", "fetch", "fetchrow", "fetchval", "fetchmany", "prepare")


def _sender(name: str) -> Any:
    async def send(handle: Any, /, *args: Any, **kwargs: Any) -> Any:
        handle._millpond_loan.driver.session.note_statement(f"{args[0] if args else '?'}".encode())
        result = await getattr(type(handle._millpond_loan.driver.connection), name)(
            handle, *args, **kwargs
        )
        # A statement goes past its connection to the socket, so it needs a guard of its own.
        return cursor_handle(handle, result) if name == "prepare" else result

    return guarded(send, is_async=True)


def _copy_of(listeners: dict[str, set[Any]]) -> dict[str, set[Any]]:
    return {channel: set(callbacks) for channel, callbacks in listeners.items()}


class Asyncpg(SessionDriver):
    connection_type, is_async = asyncpg.Connection, True
    attributes = ("_top_xact", "_log_listeners", "_termination_listeners", "_query_loggers")
    lasting_methods = ("set_type_codec", "set_builtin_type_codec", "reset_type_codec")
    own_method = "get_server_pid"
    io_methods = ("copy_from_query", "copy_from_table", "copy_to_table", "copy_records_to_table")
    handle_members: ClassVar = {
        it: _sender(it) for it in _SENDERS if it in vars(asyncpg.Connection)
    }
    # A statement that is collected after its loan must still be closed on the server.
    handle_members["_maybe_gc_stmt"] = property(
        attrgetter("_millpond_loan.driver.connection._maybe_gc_stmt")
    )
    senders: ClassVar = {asyncpg.Connection: (*_SENDERS, "cursor")}

    @staticmethod
    def describe(sender: Any, query: Any, *rest: Any) -> Statement:
        return query, rest

    def __init__(self, *args: Any) -> None:
        require_version("asyncpg", asyncpg.__version__, "0.29")
        super().__init__(*args)
        pid, announced = self.connection.get_server_pid(), self.connection.get_settings()
        self.start_postgres(pid, lambda name: getattr(announced, name, None), tags=True)
        self.statement_caches = [self.connection._stmt_cache]

    def transaction(self) -> str:
        return "T" if self.connection.is_in_transaction() else "I"

    def run(self, sql: str) -> Any:
        return self.connection.execute(sql)

    def ask(self, sql: str) -> Any:
        return self.connection.fetchval(sql)

    def prepared(self) -> int:
        return sum(map(len, self.statement_caches))

    def forget_statements(self) -> None:
        for cache in self.statement_caches:
            cache.clear()

    def note_client(self) -> None:
        super().note_client()
        self.listeners = _copy_of(self.connection._listeners)

    def restore_client(self) -> None:
        super().restore_client()
        self.connection._listeners = _copy_of(self.listeners)

    def is_broken(self) -> bool:
        """asyncpg reads its socket all the time, and so sees it close."""
        return self.session.is_retired or bool(self.connection.is_closed())

    def descriptors(self) -> list[int]:
        return [self.connection._transport.get_extra_info("socket").fileno()]

    def cancel(self) -> Any:
        """Closing cancels what is running, and waits for that."""
        return self.connection.close()

    def abort(self) -> None:
        self.connection.terminate()
        if not self.connection._transport.is_closing():  # Before 0.32, after a close was cut short.
            self.connection._transport.abort()

    async def close(self) -> None:
        try:
            await self.given.close()
        finally:
            self.abort()


DRIVERS = [Asyncpg]
