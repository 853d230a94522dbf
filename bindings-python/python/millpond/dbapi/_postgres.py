"""What the stewards of PostgreSQL's drivers share, and those of all but psycopg 3."""

import sys
from collections.abc import Callable
from contextlib import closing
from functools import partial
from operator import attrgetter, itemgetter
from typing import Any

from millpond import ConfigError

from ._clues import Clues
from ._postgres_dialogue import Dialogue, Rows, Script, converse, converse_async
from ._postgres_session import Session
from ._steward import Steward

_HAS_LASTING_WRITES = """SELECT (txid_current_if_assigned() IS NOT NULL
    AND (pg_my_temp_schema() = 0 OR EXISTS (
        SELECT FROM pg_locks JOIN pg_class ON oid = relation
        WHERE pid = pg_backend_pid() AND mode <> 'AccessShareLock' AND relpersistence <> 't'
    )))::text"""


def refuse_unfinished_writes() -> Dialogue[None]:
    """A rollback would undo the SET of a `connect` that does not commit, so its transaction is
    committed for it. That is safe only if it changed nothing beyond its own session."""
    if (yield [_HAS_LASTING_WRITES])[0][0] == "true":
        raise ConfigError("connect wrote to the database and did not commit; commit in connect")


class PostgresSteward(Steward):
    def __init__(self, connection: Any, resets_session: bool) -> None:
        super().__init__(connection, resets_session)
        self.session = Session()

    def meet_session(self, clues: str | None, announced_pid: int) -> Dialogue[bool]:
        """Returns whether a pooler stands between: it announces a process id of its own making."""
        shared = (yield ["SELECT pg_backend_pid()::text"])[0][0] != str(announced_pid)
        if self.resets_session:
            yield from self.session.learn(clues, shared)
        return shared

    def sift_notifications(self, queue: Any, channel_of: Callable[[Any], str]) -> None:
        """Keeps only those of the channels that `connect` listens to."""
        kept = [note for note in queue if channel_of(note).encode() in self.session.channels]
        queue.clear()
        queue.extend(kept)


class _CursorSteward(PostgresSteward):
    """For a DB-API driver with the attributes `autocommit` and `notices`."""

    def announced_pid(self, connection: Any) -> int:
        raise NotImplementedError

    def cursor(self, connection: Any) -> Any:
        return connection.cursor()

    def run(self, connection: Any, script: Script) -> Any:
        with closing(self.cursor(connection)) as cursor:
            cursor.execute(";".join(script))
            return cursor.fetchall() if cursor.description else []

    def hold(self, connection: Any, dialogue: Dialogue[Any]) -> None:
        connection.autocommit = True
        converse(dialogue, partial(self.run, connection))
        self.restore_client(connection)

    def learn(self, connection: Any, clues: Clues) -> Any:
        self.note_client(connection)
        converse(refuse_unfinished_writes(), partial(self.run, connection))
        connection.commit()
        self.hold(connection, self.meet_session(clues.written(), self.announced_pid(connection)))

    def reset(self, connection: Any) -> Any:
        self.roll_back(connection)
        if self.resets_session:
            self.hold(connection, self.session.reset())
            # psycopg2 lets its place be taken by anything with an `append`.
            getattr(connection.notices, "clear", bool)()
        else:
            self.restore_client(connection)

    def ping(self, connection: Any) -> Any:
        self.hold(connection, _ping())


def _ping() -> Dialogue[None]:
    yield ["SELECT 1"]


class Psycopg2Steward(_CursorSteward):
    attributes = ("autocommit", "isolation_level", "readonly", "deferrable", "cursor_factory")

    def announced_pid(self, connection: Any) -> int:
        return int(connection.get_backend_pid())

    def cursor(self, connection: Any) -> Any:
        return connection.cursor(cursor_factory=sys.modules["psycopg2.extensions"].cursor)

    def learn(self, connection: Any, clues: Clues) -> None:
        super().learn(connection, clues)
        self.encoding = connection.encoding

    def roll_back(self, connection: Any) -> None:
        connection.rollback()
        # psycopg2 overlooks a transaction that was begun in SQL.
        if connection.get_transaction_status():
            self.run(connection, ["ROLLBACK"])

    def reset(self, connection: Any) -> None:
        if self.resets_session:
            # Does nothing unless a borrower changed it.
            connection.set_client_encoding(self.encoding)
        super().reset(connection)
        if self.resets_session and connection.notifies:
            self.sift_notifications(connection.notifies, attrgetter("channel"))

    def is_broken(self, connection: Any) -> bool:
        while not connection.closed and self.has_input():
            notifications = len(connection.notifies)
            try:
                connection.poll()
            except connection.Error:
                return True
            if len(connection.notifies) == notifications:
                return True
        return bool(connection.closed)


class Pg8000Steward(_CursorSteward):
    attributes = ("autocommit",)

    def socket_owner(self, connection: Any) -> Any:
        return connection._usock

    def announced_pid(self, connection: Any) -> int:
        return int.from_bytes(connection._backend_key_data[:4], "big", signed=True)

    def reset(self, connection: Any) -> None:
        super().reset(connection)
        if self.resets_session:
            self.sift_notifications(connection.notifications, itemgetter(1))


class AsyncpgSteward(PostgresSteward):
    """asyncpg reads its socket all the time, and so sees it close."""

    async def run(self, connection: Any, script: Script) -> Rows:
        *commands, last = script
        if commands:
            await connection.execute(";".join(commands))
        rows: Rows = await connection.fetch(last)
        return rows

    async def learn(self, connection: Any, clues: Clues) -> None:
        dialogue = self.meet_session(clues.written(), connection.get_server_pid())
        await converse_async(dialogue, partial(self.run, connection))
        # asyncpg has no public way to list these, and its own `reset` would drop `connect`'s.
        self.listeners = _copy_of(connection._listeners)
        self.log_listeners = set(connection._log_listeners)

    async def reset(self, connection: Any) -> None:
        # Otherwise the next `transaction()` would take itself for a nested one.
        connection._top_xact = None
        if connection.is_in_transaction():
            await connection.execute("ROLLBACK")
        if self.resets_session:
            connection._listeners = _copy_of(self.listeners)
            connection._log_listeners = set(self.log_listeners)
            await converse_async(self.session.reset(), partial(self.run, connection))

    async def ping(self, connection: Any) -> None:
        await connection.execute("SELECT")

    def is_broken(self, connection: Any) -> bool:
        return bool(connection.is_closed())


def _copy_of(listeners: dict[str, set[Any]]) -> dict[str, set[Any]]:
    return {channel: set(callbacks) for channel, callbacks in listeners.items()}
