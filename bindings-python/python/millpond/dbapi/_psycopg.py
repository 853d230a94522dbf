"""Stewards for psycopg 3.

Their work is written once, as psycopg writes its own: in generators that yield whenever they need
the socket. The two stewards differ only in how they wait.
"""

import asyncio
from collections.abc import Awaitable, Generator
from operator import attrgetter
from typing import Any, TypeVar

from psycopg import Error, errors, generators, pq
from psycopg.adapt import AdaptersMap
from psycopg.waiting import Ready, Wait

from ._clues import Clues
from ._postgres import PostgresSteward, refuse_unfinished_writes
from ._postgres_dialogue import Dialogue, Rows, Script

T = TypeVar("T")
Steps = Generator[Any, Any, T]

_IDLE = int(pq.TransactionStatus.IDLE)
_IN_TRANSACTION = int(pq.TransactionStatus.INTRANS)
_FIT_TO_RESET = {_IDLE, _IN_TRANSACTION, int(pq.TransactionStatus.INERROR)}
_HAS_ROWS = int(pq.ExecStatus.TUPLES_OK)
_FAILED = int(pq.ExecStatus.FATAL_ERROR)
_DEFAULT_PREPARE_THRESHOLD = 5

# An asyncio connection refuses to have these assigned.
_MODES = ("autocommit", "isolation_level", "read_only", "deferrable")
_ATTRIBUTES = (
    *_MODES,
    *("row_factory", "cursor_factory", "server_cursor_factory"),
    *("prepare_threshold", "prepared_max"),
)
_read_client = attrgetter(*_ATTRIBUTES)

# A prepared statement fails for ever once a table's name comes to mean one with other columns. That
# may happen if this differs at the end of a loan: another search path, or writes to roll back.
_FOOTING = "pg_catalog.current_schemas(false), pg_catalog.txid_current_if_assigned()"


def _run(connection: Any, script: Script) -> Steps[Rows]:
    """Speaks through libpq, out of reach of the borrower's cursors, row factories and adapters."""
    pgconn = connection.pgconn
    pgconn.send_query(";".join(script).encode())
    rows = []
    for result in (yield from generators.execute(pgconn)):
        if (status := result.status) == _HAS_ROWS:
            for row in range(result.ntuples):
                values = []
                for column in range(result.nfields):
                    values.append(str(result.get_value(row, column) or b"", "latin-1"))
                rows.append(values)
        elif status == _FAILED:
            raise errors.error_from_result(result, encoding=connection.info.encoding)
    return rows


def _converse(connection: Any, dialogue: Dialogue[T]) -> Steps[T]:
    try:
        script = next(dialogue)
        while True:
            script = dialogue.send((yield from _run(connection, script)))
    except StopIteration as end:
        outcome: T = end.value
        return outcome


class PsycopgSteward(PostgresSteward):
    attributes = _ATTRIBUTES

    def wait(self, connection: Any, steps: Steps[object]) -> Any:
        connection.wait(steps)

    def learn(self, connection: Any, clues: Clues) -> Any:
        return self.wait(connection, _converse(connection, self.meet(connection, clues)))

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
            self.footing = (yield [f"SELECT {_FOOTING}"])[0]
            # psycopg has no public way to list handlers or to take back an adapter.
            self.adapters = AdaptersMap(connection.adapters)
            self.notice_handlers = list(connection._notice_handlers)
            self.notify_handlers = list(connection._notify_handlers)

    def ping(self, connection: Any) -> Any:
        return self.wait(connection, _run(connection, ["SELECT"]))

    def reset(self, connection: Any) -> Any:
        if (
            self.resets_session
            or connection.pgconn.transaction_status
            or connection._num_transactions
            or connection._tpc
            or _read_client(connection) != self.pristine
        ):
            # A wrapper may pass on what is read, and not what is assigned.
            return self.wait(connection, self.put_back(connection.connection))
        return None

    def put_back(self, connection: Any) -> Steps[None]:
        status = connection.pgconn.transaction_status
        # Sent with the session's reset, a rollback costs no round trip and spares what is prepared.
        is_deferred = self.resets_session and status == _IN_TRANSACTION
        if (status and not is_deferred) or connection._num_transactions or connection._tpc:
            yield from connection._rollback_gen()  # raises inside `transaction()`, or two-phase
        if self.resets_session:
            yield from self.reset_session(connection, is_deferred)
        if _read_client(connection) != self.pristine:
            for name, value in self.client:
                if name in _MODES:
                    yield from getattr(connection, f"_set_{name}_gen")(value)
            self.restore_client(connection)

    def reset_session(self, connection: Any, rolls_back: bool) -> Steps[None]:
        session, prepared = self.session, connection._prepared
        connection._adapters = AdaptersMap(self.adapters)
        connection._notice_handlers[:] = self.notice_handlers
        connection._notify_handlers[:] = self.notify_handlers
        if session.wipe and not (prepared._names or prepared._to_flush):
            yield from _run(connection, ["ROLLBACK"] * rolls_back + [session.wipe])
        else:
            yield from self.reset_around_prepared(connection, rolls_back)
        if backlog := getattr(connection, "_notifies_backlog", None):
            self.sift_notifications(backlog, attrgetter("channel"))

    def reset_around_prepared(self, connection: Any, rolls_back: bool) -> Steps[None]:
        """Spares psycopg's prepared statements, unless they may have gone stale."""
        session, prepared = self.session, connection._prepared
        # Each SELECT costs more than all the commands, so there are as few as can be.
        rollback = [f"SELECT {_FOOTING}", "ROLLBACK"] * rolls_back
        script = [*rollback, f"{session.check}, {_FOOTING}", session.commands]
        rows = yield from _run(connection, script)
        footing, check = rows[0][-2:], rows[1 if rolls_back else 0]
        is_stale = footing != self.footing or session.lacks_statements(check, len(prepared._names))
        if session.is_unfinished(check):
            is_stale |= yield from _converse(connection, session.finish_reset())
        if is_stale and prepared.clear():
            yield from prepared.maintain_gen(connection)
            if session.inventory:  # the statements that `connect` prepared went too
                yield from _converse(connection, session.finish_reset())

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
    """Cancelled, the connection's own `wait` would spend seconds asking a dead server to stop."""

    def wait(self, connection: Any, steps: Steps[object]) -> Awaitable[None] | None:
        """Sends at once, so that the server works while the pool makes a task to wait in."""
        try:
            next(steps)
            steps.send(Ready.R)
        except StopIteration:
            return None
        return _finish(steps, connection.pgconn.socket)


async def _finish(steps: Steps[object], socket: int) -> None:
    loop, ready = asyncio.get_running_loop(), asyncio.Event()
    while True:
        try:
            wanted = steps.send(Ready.R)  # reading too early does no harm
        except StopIteration:
            return
        is_sending = wanted & Wait.W
        (loop.add_writer if is_sending else loop.add_reader)(socket, ready.set)
        try:
            await ready.wait()
        finally:
            (loop.remove_writer if is_sending else loop.remove_reader)(socket)
        ready.clear()
