"""pg8000. It shows its socket, its transaction and its key for cancelling only by private names."""

import socket
import struct
from contextlib import suppress
from operator import itemgetter
from typing import Any, ClassVar

import pg8000
from pg8000.core import CoreConnection

from ._session import SECONDS_TO_CANCEL, SessionDriver, require_version

_CANCEL_REQUEST = 80877102
_SENDERS = ("execute_simple", "execute_unnamed", "prepare_statement")


class Pg8000(SessionDriver):
    connection_type, own_method = CoreConnection, "execute_simple"
    attributes = ("autocommit", "pg_types", "py_types", "_xid")
    senders: ClassVar = {CoreConnection: _SENDERS}
    io_methods = (*_SENDERS, "execute_named", "close_prepared_statement")

    def __init__(self, *args: Any) -> None:
        require_version("pg8000", pg8000.__version__, "1.31.3")
        super().__init__(*args)
        self.key, link = self.connection._backend_key_data, self.connection._usock
        self.family, self.server = link.family, link.getpeername()
        pid = int.from_bytes(self.key[:4], "big", signed=True)
        self.start_postgres(pid, self.connection.parameter_statuses.get)

    def fileno(self) -> Any:
        return self.connection._usock.fileno()

    def transaction(self) -> str:
        return str(self.connection._transaction_status or b"I", "ascii")

    @staticmethod
    def error_code(error: BaseException) -> str | None:
        fields = error.args[0] if isinstance(error, pg8000.Error) and error.args else None
        return fields.get("C") if isinstance(fields, dict) else None

    @classmethod
    def is_in_step(cls, connection: Any, error: BaseException) -> bool:
        """Only after the server's own errors has pg8000 surely read the whole reply."""
        return cls.error_code(error) is not None or super().is_in_step(connection, error)

    def note_error(self, error: BaseException) -> None:
        self.was_cut_short |= self.error_code(error) is None
        super().note_error(error)

    def run(self, sql: str) -> Any:
        rows = self.connection.execute_simple(sql).rows
        return rows and rows[0] and rows[0][0]

    def sift_messages(self) -> None:
        self.connection.notices.clear()
        self.keep_own_notifications(self.connection.notifications, itemgetter(1))

    def cancel(self) -> None:
        self.was_cut_short = False
        with socket.socket(self.family) as link:
            link.settimeout(SECONDS_TO_CANCEL)
            link.connect(self.server)
            link.sendall(struct.pack("!ii", 8 + len(self.key), _CANCEL_REQUEST) + self.key)
            link.recv(1)  # The server hangs up once it has acted.

    def close(self) -> None:
        with suppress(pg8000.InterfaceError):  # It was closed already, or could not say goodbye.
            self.given.close()


DRIVERS = [Pg8000]
