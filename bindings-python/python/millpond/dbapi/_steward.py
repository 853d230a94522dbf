"""What the pool does for a connection of any DB-API driver."""

from contextlib import closing
from typing import Any

from ._clues import Clues
from ._sockets import input_probe, shut_down

# No one query suits every database: Oracle, Db2, Firebird and HANA each need a table.
_PINGS = ("", " from dual", " from sysibm.sysdummy1", " from rdb$database", " from dummy")


class SessionChangedError(Exception):
    """A borrower changed something that cannot be put back, so the connection must retire."""


def query(connection: Any, sql: str) -> list[Any]:
    """Runs `sql`, and returns its rows if it has any."""
    with closing(connection.cursor()) as cursor:
        cursor.execute(sql)
        return list(cursor.fetchall()) if getattr(cursor, "description", None) else []


class Steward:
    """Looks after one connection, and remembers how `connect` left it.

    It keeps no reference to the connection, so that one whose lease was lost can be collected.
    With an asyncio driver, `learn`, `reset` and `ping` give an awaitable unless they are done.
    """

    #: The client's settings that go back to what `connect` left, in this order.
    attributes: tuple[str, ...] = ("autocommit", "isolation_level", "row_factory")

    def __init__(self, connection: Any, resets_session: bool) -> None:
        self.resets_session = resets_session
        self.socket = self.fileno(connection)
        self.has_input = bool if self.socket is None else input_probe(self.socket)
        self.client: list[tuple[str, Any]] = []
        self.pings: tuple[str, ...] = _PINGS

    def learn(self, connection: Any, clues: Clues) -> Any:
        """Takes note of a new connection."""
        self.note_client(connection)

    def note_client(self, connection: Any) -> None:
        present = (name for name in self.attributes if hasattr(connection, name))
        self.client = [(name, getattr(connection, name)) for name in present]

    def restore_client(self, connection: Any) -> None:
        for name, value in self.client:
            if getattr(connection, name) != value:
                setattr(connection, name, value)

    def roll_back(self, connection: Any) -> None:
        try:
            # DB-API lets a database with no transactions leave the method out, or refuse it.
            getattr(connection, "rollback", bool)()
        except Exception as error:
            if type(error).__name__ != "NotSupportedError":
                raise

    def reset(self, connection: Any) -> Any:
        # In this order, because switching autocommit on commits.
        self.roll_back(connection)
        self.restore_client(connection)

    def ping(self, connection: Any) -> Any:
        errors = []
        for table in self.pings:
            try:
                query(connection, "select 1" + table)
            except Exception as error:
                errors.append(error)
            else:
                self.pings = (table,)
                return self.roll_back(connection)
        raise errors[0]

    def fileno(self, connection: Any) -> int | None:
        """The number of the connection's socket, if it is open and the driver shows it."""
        try:
            number = self.socket_owner(connection).fileno()
        except Exception:
            return None
        return number if isinstance(number, int) and number >= 0 else None

    def socket_owner(self, connection: Any) -> Any:
        return connection

    def is_broken(self, connection: Any) -> bool:
        """A server says nothing to an idle connection except goodbye."""
        if getattr(connection, "closed", None) is True:
            return True
        if self.socket is None:
            return False
        return self.fileno(connection) != self.socket or bool(self.has_input())

    def abort(self, connection: Any) -> None:
        if self.socket is not None:
            shut_down(lambda: self.fileno(connection))
        elif hasattr(connection, "cancel"):
            connection.cancel()

    def close(self, connection: Any) -> Any:
        return connection.close()
