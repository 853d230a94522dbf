"""PyMySQL. It has no public way to reset a connection, or to reach its socket or last result."""

from contextlib import closing
from typing import Any, ClassVar

import pymysql
from pymysql.connections import Connection
from pymysql.constants import CR, SERVER_STATUS
from pymysql.cursors import Cursor

from millpond._native import Session

from ._session import SessionDriver, require_version
from ._watch import Statement

_COM_RESET_CONNECTION = 0x1F
_CLIENT_ADDRESS = "SELECT host FROM information_schema.processlist WHERE id = {} LIMIT 1"


def _first_value(connection: Any, sql: str) -> Any:
    with connection.cursor(Cursor) as cursor:
        cursor.execute(sql)
        value = (cursor.fetchone() or [None])[0]
    return value.decode() if isinstance(value, bytes) else value


def _is_streaming(connection: Any) -> bool:
    return getattr(connection._result, "unbuffered_active", False)


class PyMySQL(SessionDriver):
    connection_type, own_method = Connection, "thread_id"
    attributes = ("cursorclass", "autocommit_mode", "encoders", "decoders")
    senders: ClassVar = {Connection: ("query",)}

    @staticmethod
    def describe(sender: Any, query: Any, *rest: Any) -> Statement:
        return query if isinstance(query, str) else query.decode(sender.encoding), ()

    def __init__(self, *args: Any) -> None:
        require_version("PyMySQL", pymysql.VERSION_STRING, "1.1")
        super().__init__(*args)
        self.session = Session.mysql(self.settings)
        self.thread_id = self.connection.thread_id()
        self.address = _first_value(self.connection, _CLIENT_ADDRESS.format(self.thread_id))

    def note_client(self) -> None:
        super().note_client()
        self.autocommit = self.connection.get_autocommit()
        self.character_set = self.connection.charset, self.connection.collation

    def restore_client(self) -> None:
        connection = self.connection
        if not self.settings.resets_session and connection.get_autocommit() != self.autocommit:
            connection.rollback()  # Switching autocommit on commits.
            connection.autocommit(self.autocommit)
        if (connection.charset, connection.collation) != self.character_set:
            connection.set_character_set(*self.character_set)
        super().restore_client()

    def wipe(self) -> None:
        self.connection._execute_command(_COM_RESET_CONNECTION, b"")
        self.connection._read_ok_packet()

    def transaction(self) -> str:
        """PyMySQL does not hear of one that a SELECT began."""
        is_known = self.connection.server_status & SERVER_STATUS.SERVER_STATUS_IN_TRANS
        return "T" if is_known or not self.connection.get_autocommit() else "I"

    def run(self, sql: str) -> Any:
        return _first_value(self.connection, sql)

    def ping(self) -> None:
        self.connection.ping(reconnect=False)

    def fileno(self) -> Any:
        return self.connection._sock.fileno()

    @staticmethod
    def error_code(error: BaseException) -> str | None:
        return str(error.args[0]) if isinstance(error, pymysql.MySQLError) and error.args else None

    @classmethod
    def is_in_step(cls, connection: Any, error: BaseException) -> bool:
        """Any error but PyMySQL's own may have come between a request and its reply."""
        is_between_calls = cls.error_code(error) or super().is_in_step(connection, error)
        return bool(is_between_calls and connection.open and not _is_streaming(connection))

    def leaves_doubt(self, error: BaseException) -> bool:
        return self.error_code(error) is None

    def note_error(self, error: BaseException) -> None:
        # PyMySQL drops its socket when a read is interrupted or times out, and the query runs on.
        is_lost = self.error_code(error) in (None, str(CR.CR_SERVER_LOST))
        self.was_cut_short |= is_lost and not self.connection.open
        super().note_error(error)

    def is_busy(self) -> bool:
        return self.was_cut_short or _is_streaming(self.connection)

    def is_broken(self) -> bool:
        # One that a borrower reconnected has lost its setup.
        return super().is_broken() or self.connection.thread_id() != self.thread_id

    def is_disturbed(self) -> bool:
        return self.has_hung_up()

    def cancel(self) -> None:
        """Only another connection can ask. After a failover the id may be a stranger's."""
        self.was_cut_short = False
        with closing(self.settings.connect()) as other:
            if _first_value(other, _CLIENT_ADDRESS.format(self.thread_id)) == self.address:
                _first_value(other, f"KILL {self.thread_id}")

    def close(self) -> None:
        if self.connection._result is not None:
            self.connection._result.unbuffered_active = False  # or its finalizer reads on
        if self.connection.open:
            self.given.close()


DRIVERS = [PyMySQL]
