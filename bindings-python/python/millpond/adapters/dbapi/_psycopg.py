"""psycopg 3. The reset goes through libpq, which can send without waiting.

psycopg has no public way to take back an adapter, to list handlers, or to reach what it has
prepared and queued. Its private names for those are used only here.
"""

import asyncio
import time
from operator import attrgetter
from typing import Any, ClassVar

import psycopg
from psycopg import errors, pq
from psycopg.adapt import AdaptersMap

from millpond import DEFERRED, PENDING

from ._session import SECONDS_TO_CANCEL, SessionDriver, require_version
from ._settings import carried_out
from ._sockets import wait_for
from ._watch import Statement

_STATES = {
    int(pq.TransactionStatus[it]): letter
    for it, letter in (("IDLE", "I"), ("INTRANS", "T"), ("INERROR", "E"))
}
_IDLE = int(pq.TransactionStatus.IDLE)
_SUCCESSES = {int(pq.ExecStatus[it]) for it in ("TUPLES_OK", "COMMAND_OK", "EMPTY_QUERY")}
_SENDERS = ("execute", "executemany", "stream", "copy")
_DEFAULT_PREPARE_THRESHOLD = 5


def _is_busy(connection: Any) -> bool:
    """In the middle of a query, a copy, a pipeline or `notifies()`."""
    is_active = connection.pgconn.transaction_status == pq.TransactionStatus.ACTIVE
    return bool(is_active or connection.pgconn.pipeline_status or connection.lock.locked())


class Psycopg(SessionDriver):
    connection_type: ClassVar[Any] = psycopg.Connection
    own_method, io_methods = "fileno", ("wait",)
    senders = dict.fromkeys((psycopg.Cursor, psycopg.ServerCursor), _SENDERS)
    is_deferred = has_steps = False
    #: The first value of the reply that is being read, and the result that failed.
    value: str | None = None
    failure: Any = None
    limits: tuple[int | None, int]

    @staticmethod
    def describe(sender: Any, query: Any, params: Any = None, *_: Any) -> Statement:
        client = psycopg.ClientCursor(sender.connection)
        try:
            return client.mogrify(query, params or None), ()
        except (psycopg.Error, TypeError):  # A raw cursor's parameters are numbered.
            return client.mogrify(query), params if isinstance(params, list | tuple) else ()

    @classmethod
    def is_in_step(cls, connection: Any, error: BaseException) -> bool:
        return connection.pgconn.transaction_status in _STATES and not _is_busy(connection)

    @classmethod
    def is_permanent(cls, error: Exception) -> bool:
        """libpq gives no SQLSTATE for a login, and shows only that it got as far as a password."""
        if isinstance(error, psycopg.Error) and not error.sqlstate and (pgconn := error.pgconn):
            return pgconn.needs_password or pgconn.used_password
        return super().is_permanent(error)

    def __init__(self, *args: Any) -> None:
        require_version("psycopg", psycopg.__version__, "3.2.4")
        super().__init__(*args)
        self.pgconn, self.manager = self.connection.pgconn, self.connection._prepared
        self.start_postgres(self.pgconn.backend_pid, self.connection.info.parameter_status)
        # Each statement of a cursor passes through this.
        count, note = self.manager.maybe_add_to_cache, self.session.note_statement
        self.manager.maybe_add_to_cache = lambda it, *rest: note(it.query) or count(it, *rest)

    async def open(self) -> None:
        await super().open()
        is_default = self.connection.prepare_threshold == _DEFAULT_PREPARE_THRESHOLD
        if self.session.is_behind_pooler and is_default:
            # The next transaction may run on a server connection that lacks the statement.
            self.connection.prepare_threshold, self.limits = None, (None, self.limits[1])

    def note_client(self) -> None:
        connection = self.connection
        connection._get_tx_start_command()  # psycopg caches it, which would look like a change.
        self.adapters, self.state = AdaptersMap(connection.adapters), dict(vars(connection))
        self.limits = self.manager.prepare_threshold, self.manager.prepared_max
        self.handlers = connection._notice_handlers[:], connection._notify_handlers[:]

    def restore_client(self) -> None:
        connection, state = self.connection, self.state
        # A new map for each loan, since a borrower may keep the old one.
        connection._adapters = state["_adapters"] = AdaptersMap(self.adapters)
        if connection.__dict__ != state:
            connection.__dict__ = state.copy()
        self.manager.prepare_threshold, self.manager.prepared_max = self.limits
        connection._notice_handlers[:], connection._notify_handlers[:] = self.handlers

    def note_error(self, error: BaseException) -> None:
        self.session.note_statement(b"?")  # `stream` and `copy` run any statement, and then object.
        super().note_error(error)

    def forget_statements(self) -> None:
        self.manager.clear()
        self.manager._to_flush.clear()

    def sift_messages(self) -> None:
        self.keep_own_notifications(self.connection._notifies_backlog, attrgetter("channel"))

    def transaction(self) -> str:
        return _STATES.get(self.pgconn.transaction_status, "E")

    def receive(self) -> bool:
        """Whether the whole reply has come. No result is kept, since their memory would be cold."""
        pgconn = self.pgconn
        pgconn.consume_input()
        while not pgconn.is_busy():
            if (result := pgconn.get_result()) is None:
                break
            if result.status not in _SUCCESSES:
                self.failure = result
            elif self.value is None and result.ntuples and result.nfields:
                self.value = str(result.get_value(0, 0) or b"", "latin-1")
        else:
            return False
        if failure := self.failure:
            self.failure = None
            raise errors.error_from_result(failure, encoding=self.connection.info.encoding)
        while notification := pgconn.notifies():
            pgconn.notify_handler(notification)
        return True

    def await_reply(self) -> Any:
        while not self.receive():
            wait_for(self.pgconn.socket, None, self.pgconn.flush())
        return self.value

    def send(self, sql: str) -> None:
        self.value, encoding = None, "ascii" if sql.isascii() else self.connection.info.encoding
        self.pgconn.send_query(sql.encode(encoding))

    def run(self, sql: str) -> Any:
        self.send(sql)
        return self.await_reply()

    def reset(self) -> Any:
        self.restore_client()
        pgconn, manager = self.pgconn, self.manager
        state = _STATES.get(pgconn.transaction_status, "E")
        query = self.session.reset_at_once(state, len(manager._names) + len(manager._to_flush))
        self.has_steps = not query
        if query:
            pgconn.send_query(query)
            self.value, self.is_deferred = "", pgconn.flush()
            return DEFERRED if self.is_deferred else PENDING
        if self.session.is_in_doubt:
            return carried_out(self.converse(), self.is_async)
        return self.send_next("")

    def send_next(self, reply: str) -> Any:
        while step := self.session.next(reply):
            if step[0] != "forget_statements":
                self.send(step[1])
                self.is_deferred = self.pgconn.flush() or not self.session.is_last_step
                return DEFERRED if self.is_deferred else PENDING
            self.forget_statements()
        return self.sift_messages()

    def finish_reset(self, timeout: float | None) -> Any:
        if self.is_deferred or timeout is None or (timeout and self.is_async):
            return carried_out(self.converse(self.await_reply()), self.is_async)
        deadline = timeout and time.monotonic() + timeout
        while not self.receive() or (self.has_steps and self.send_next(self.value or "")):
            left = deadline and deadline - time.monotonic()
            if left <= 0 or not wait_for(self.pgconn.socket, left, self.pgconn.flush()):
                return PENDING
        return self.sift_messages() if self.connection._notifies_backlog else None

    def is_unfit(self, is_returning: bool) -> bool:
        """The usual check in one call, since it runs twice for each loan."""
        state = self.pgconn.transaction_status
        if self.session.is_retired or self.pgconn.pipeline_status or self.connection.lock.locked():
            return True
        if is_returning:
            return state not in _STATES
        return state != _IDLE or (bool(self.has_input()) and self.is_disturbed())

    def is_busy(self) -> bool:
        return _is_busy(self.connection)

    def take_notifications(self) -> bool:
        self.pgconn.consume_input()
        any_came = False
        while notification := self.pgconn.notifies():
            self.pgconn.notify_handler(notification)
            any_came = True
        return any_came

    def cancel(self) -> Any:
        return self.connection.cancel_safe(timeout=SECONDS_TO_CANCEL)


class AsyncPsycopg(Psycopg):
    connection_type, is_async = psycopg.AsyncConnection, True
    senders = dict.fromkeys((psycopg.AsyncCursor, psycopg.AsyncServerCursor), _SENDERS)

    async def await_reply(self) -> str | None:
        """Cancelled, the connection's own `wait` may spend seconds on a server that is gone."""
        loop, ready, socket = asyncio.get_running_loop(), asyncio.Event(), self.pgconn.socket
        while not self.receive():
            is_sending = self.pgconn.flush()
            (loop.add_writer if is_sending else loop.add_reader)(socket, ready.set)
            try:
                await ready.wait()
            finally:
                (loop.remove_writer if is_sending else loop.remove_reader)(socket)
            ready.clear()
        return self.value


DRIVERS = [Psycopg, AsyncPsycopg]
