"""psycopg 3. The reset goes through libpq, which can send without waiting.

psycopg has no public way to take back an adapter, to list handlers, or to reach what it has prepared
and queued. Its private names for those are used only here.
"""

import asyncio
import time
from operator import attrgetter
from typing import Any

import psycopg
from psycopg import errors, generators, pq
from psycopg.adapt import AdaptersMap
from psycopg.waiting import Ready, Wait

from millpond import DEFERRED, PENDING

from ._session import SECONDS_TO_CANCEL, SessionDriver, require_version
from ._settings import carried_out
from ._sockets import wait_for
from ._watch import Statement

_STATES = {int(pq.TransactionStatus.IDLE): "I", int(pq.TransactionStatus.INTRANS): "T"}
_ACTIVE = int(pq.TransactionStatus.ACTIVE)
_SUCCESSES = {pq.ExecStatus.TUPLES_OK, pq.ExecStatus.COMMAND_OK, pq.ExecStatus.EMPTY_QUERY}
_SENDERS = ("execute", "executemany", "stream", "copy")
_DEFAULT_PREPARE_THRESHOLD = 5


class Psycopg(SessionDriver):
    connection_type = psycopg.Connection
    attributes = ("prepare_threshold", "prepared_max")
    own_method, io_methods = "fileno", ("wait",)
    senders = dict.fromkeys((psycopg.Cursor, psycopg.ServerCursor), _SENDERS)
    is_sending = is_deferred = False

    @staticmethod
    def describe(sender: Any, query: Any, params: Any = None, *_: Any) -> Statement:
        client = psycopg.ClientCursor(sender.connection)
        try:
            return client.mogrify(query, params or None), ()
        except (psycopg.Error, TypeError):  # A raw cursor's parameters are numbered.
            return client.mogrify(query), params if isinstance(params, list | tuple) else ()

    def __init__(self, *args: Any) -> None:
        require_version("psycopg", psycopg.__version__, "3.2.4")
        super().__init__(*args)
        self.pgconn = self.connection.pgconn
        self.start_postgres(self.pgconn.backend_pid, self.connection.info.parameter_status)
        prepared, note = self.connection._prepared, self.session.note_statement
        count = prepared.maybe_add_to_cache  # Each statement of a cursor passes through this.
        prepared.maybe_add_to_cache = lambda it, *rest: note(it.query) or count(it, *rest)

    async def open(self) -> None:
        await super().open()
        is_default = self.connection.prepare_threshold == _DEFAULT_PREPARE_THRESHOLD
        if self.session.is_behind_pooler and is_default:
            # The next transaction may run on a server connection that lacks the statement.
            self.connection.prepare_threshold = self.client["prepare_threshold"] = None

    def note_client(self) -> None:
        super().note_client()
        self.adapters = AdaptersMap(self.connection.adapters)
        self.handlers = self.connection._notice_handlers[:], self.connection._notify_handlers[:]
        self.state = dict(vars(self.connection))

    def restore_client(self) -> None:
        super().restore_client()
        connection = self.connection
        connection.__dict__ = self.state | {"_adapters": AdaptersMap(self.adapters)}
        connection._notice_handlers[:], connection._notify_handlers[:] = self.handlers

    def prepared(self) -> int:
        return len(self.connection._prepared._names) + len(self.connection._prepared._to_flush)

    def forget_statements(self) -> None:
        self.connection._prepared.clear()
        self.connection._prepared._to_flush.clear()

    def sift_messages(self) -> None:
        self.keep_own_notifications(self.connection._notifies_backlog, attrgetter("channel"))

    def transaction(self) -> str:
        return _STATES.get(self.pgconn.transaction_status, "E")

    def send(self, sql: str) -> None:
        self.pgconn.send_query(
            sql.encode("ascii" if sql.isascii() else self.connection.info.encoding)
        )
        self.exchange = generators.execute(self.pgconn)
        self.is_sending = next(self.exchange) != Wait.R

    def receive(self) -> str | None:
        """The first value of the reply; `None` if it has not all come."""
        try:
            self.is_sending = (
                self.exchange.send(Ready.R) != Wait.R
            )  # Reading too early does no harm.
            return None
        except StopIteration as end:
            results = end.value
        if results[-1].status not in _SUCCESSES:  # The server stops at the first error.
            raise errors.error_from_result(results[-1], encoding=self.connection.info.encoding)
        for result in results:
            if result.ntuples and result.nfields:
                return str(result.get_value(0, 0) or b"", "latin-1")
        return ""

    def await_reply(self) -> Any:
        while (reply := self.receive()) is None:
            wait_for(self.pgconn.socket, None, self.is_sending)
        return reply

    def run(self, sql: str) -> Any:
        self.send(sql)
        return self.await_reply()

    def reset(self) -> Any:
        if self.session.is_in_doubt:
            return carried_out(self.put_back(), self.is_async)
        self.restore_client()
        self.session.reset(self.transaction(), self.prepared())
        return self.send_next("")

    def send_next(self, reply: str) -> Any:
        while (step := self.session.next(reply)) == ("forget_statements",):
            self.forget_statements()
        if step is None:
            return self.sift_messages()
        self.send(step[1])
        self.is_deferred = self.is_sending or not self.session.is_last_step
        return DEFERRED if self.is_deferred else PENDING

    def finish_reset(self, timeout: float | None) -> Any:
        if self.is_deferred or timeout is None or (self.is_async and timeout):
            return carried_out(self.converse(self.await_reply()), self.is_async)
        deadline = timeout and time.monotonic() + timeout
        while (reply := self.receive()) is None or self.send_next(reply):
            left = deadline and deadline - time.monotonic()
            if left <= 0 or not wait_for(self.pgconn.socket, left, self.is_sending):
                return PENDING

    def is_busy(self) -> bool:
        """In the middle of a query, a copy, a pipeline or `notifies()`."""
        is_active = self.pgconn.transaction_status == _ACTIVE or self.pgconn.pipeline_status
        return bool(is_active or self.connection.lock.locked())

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

    async def await_reply(self) -> str:
        """Cancelled, the connection's own `wait` would spend seconds asking a dead server to stop."""
        loop, ready, socket = asyncio.get_running_loop(), asyncio.Event(), self.pgconn.socket
        while (reply := self.receive()) is None:
            (loop.add_writer if self.is_sending else loop.add_reader)(socket, ready.set)
            try:
                await ready.wait()
            finally:
                (loop.remove_writer if self.is_sending else loop.remove_reader)(socket)
            ready.clear()
        return reply


DRIVERS = [Psycopg, AsyncPsycopg]
