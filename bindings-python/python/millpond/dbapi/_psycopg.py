"""Stewards for psycopg 3."""

from functools import partial
from operator import attrgetter
from typing import Any

from psycopg import Error, errors, generators, pq, waiting
from psycopg.adapt import AdaptersMap

from ._clues import Clues
from ._postgres import PostgresSteward, refuse_unfinished_writes
from ._postgres_dialogue import Dialogue, Rows, Script, converse, converse_async

_IDLE = int(pq.TransactionStatus.IDLE)
_IN_TRANSACTION = int(pq.TransactionStatus.INTRANS)
_FIT_TO_RESET = {_IDLE, _IN_TRANSACTION, int(pq.TransactionStatus.INERROR)}
_FAILED = int(pq.ExecStatus.FATAL_ERROR)
_DEFAULT_PREPARE_THRESHOLD = 5
_SECONDS_BETWEEN_SIGNAL_CHECKS = 0.1

# An asyncio connection has a coroutine `set_...` for each of these.
_MODES = ("autocommit", "isolation_level", "read_only", "deferrable")
_ATTRIBUTES = (
    *_MODES,
    *("row_factory", "cursor_factory", "server_cursor_factory"),
    *("prepare_threshold", "prepared_max"),
)
_read_client = attrgetter(*_ATTRIBUTES)

# Stands for the connection's own `rollback()`, which also drops psycopg's prepared statements.
_ROLL_BACK: Script = ["rollback()"]
# A prepared statement fails for ever once a table's name comes to mean one with other columns. That
# may happen if this differs at the end of a loan: another search path, or writes to roll back.
_FOOTING = "SELECT pg_catalog.current_schemas(false), pg_catalog.txid_current_if_assigned()"


def _rows(connection: Any, results: list[Any]) -> Rows:
    rows = []
    for result in results:
        if result.status == _FAILED:
            raise errors.error_from_result(result, encoding=connection.info.encoding)
        for row in range(result.ntuples):
            values = [result.get_value(row, column) or b"" for column in range(result.nfields)]
            rows.append([value.decode("latin-1") for value in values])
    return rows


class PsycopgSteward(PostgresSteward):
    """Speaks through libpq, out of reach of the borrower's cursors, row factories and adapters."""

    attributes = _ATTRIBUTES

    def meet(self, connection: Any, clues: Clues) -> Dialogue[None]:
        pgconn = connection.pgconn
        if pgconn.transaction_status != _IDLE:
            yield from refuse_unfinished_writes()
            yield ["COMMIT"]
        shared = yield from self.meet_session(clues.executed(), pgconn.backend_pid)
        if shared and connection.prepare_threshold == _DEFAULT_PREPARE_THRESHOLD:
            # The next transaction may run on a server connection that lacks the statement.
            connection.prepare_threshold = None
        self.note_client(connection)
        self.pristine = _read_client(connection)
        if self.resets_session:
            self.footing = (yield [_FOOTING])[0]
            # psycopg has no public way to list handlers or to take back an adapter.
            self.adapters = AdaptersMap(connection.adapters)
            self.notice_handlers = list(connection._notice_handlers)
            self.notify_handlers = list(connection._notify_handlers)

    def reset_session(self, connection: Any) -> Dialogue[None]:
        connection._adapters = AdaptersMap(self.adapters)
        connection._notice_handlers[:] = self.notice_handlers
        connection._notify_handlers[:] = self.notify_handlers
        if connection.pgconn.transaction_status == _IN_TRANSACTION:
            # Sent with the rest, the rollback costs no round trip and spares prepared statements.
            rows = yield [_FOOTING, "ROLLBACK", *self.session.script]
            if _is_unfinished(connection):  # inside `transaction()`, or two-phase: this raises
                yield _ROLL_BACK
        else:
            if _is_unfinished(connection):
                yield _ROLL_BACK
            rows = yield [_FOOTING, *self.session.script]
        dropped_tables = yield from self.session.finish_reset(rows)
        if (dropped_tables or rows[0] != self.footing) and connection._prepared._names:
            yield ["BEGIN"]
            yield _ROLL_BACK
            # That dropped the statements that `connect` prepared too.
            yield from self.session.finish_reset(rows)
        if backlog := getattr(connection, "_notifies_backlog", None):
            kept = [note for note in backlog if note.channel.encode() in self.session.channels]
            backlog.clear()
            backlog.extend(kept)

    def run(self, connection: Any, script: Script) -> Any:
        if script is _ROLL_BACK:
            return connection.rollback()
        connection.pgconn.send_query(";".join(script).encode())
        return _rows(connection, connection.wait(generators.execute(connection.pgconn)))

    def learn(self, connection: Any, clues: Clues) -> Any:
        converse(self.meet(connection, clues), partial(self.run, connection))

    def reset(self, connection: Any) -> Any:
        if self.resets_session:
            converse(self.reset_session(connection), partial(self.run, connection))
        elif _is_unfinished(connection):
            connection.rollback()
        if _read_client(connection) != self.pristine:
            self.restore_client(connection)

    def ping(self, connection: Any) -> Any:
        self.run(connection, ["SELECT"])

    def is_broken(self, connection: Any) -> bool:
        pgconn = connection.pgconn
        # Closed, or left in the middle of a query, a copy, a pipeline or `notifies()`.
        if (
            pgconn.transaction_status not in _FIT_TO_RESET
            or pgconn.pipeline_status
            or connection.lock.locked()
        ):
            return True
        while self.has_input():
            if not _take_notifications(pgconn):
                return True
        return False


def _is_unfinished(connection: Any) -> bool:
    return bool(
        connection.pgconn.transaction_status or connection._num_transactions or connection._tpc
    )


def _take_notifications(pgconn: Any) -> bool:
    """Whether what has arrived holds notifications; anything else is the server's goodbye."""
    try:
        pgconn.consume_input()
    except Error:
        return False
    notifications = list(iter(pgconn.notifies, None))
    for notification in notifications:
        pgconn.notify_handler(notification)
    return bool(notifications)


class AsyncPsycopgSteward(PsycopgSteward):
    async def run(self, connection: Any, script: Script) -> Any:
        if script is _ROLL_BACK:
            return await connection.rollback()
        pgconn = connection.pgconn
        pgconn.send_query(";".join(script).encode())
        # Cancelled, the connection's own `wait` would spend seconds asking a dead server to stop.
        results = await waiting.wait_async(
            generators.execute(pgconn), pgconn.socket, _SECONDS_BETWEEN_SIGNAL_CHECKS
        )
        return _rows(connection, results)

    async def learn(self, connection: Any, clues: Clues) -> None:
        await converse_async(self.meet(connection, clues), partial(self.run, connection))

    async def reset(self, connection: Any) -> None:
        if self.resets_session:
            await converse_async(self.reset_session(connection), partial(self.run, connection))
        elif _is_unfinished(connection):
            await connection.rollback()
        if _read_client(connection) != self.pristine:
            for name, value in self.client:
                if name in _MODES:
                    await getattr(connection, f"set_{name}")(value)
            self.restore_client(connection)

    async def ping(self, connection: Any) -> None:
        await self.run(connection, ["SELECT"])
