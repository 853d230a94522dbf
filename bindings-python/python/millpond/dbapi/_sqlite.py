"""The steward for sqlite3."""

import sqlite3
import threading
from contextlib import closing
from typing import Any

from millpond import ConfigError

from ._clues import Clues
from ._steward import SessionChangedError, Steward

# Those that last as long as the connection, and change what a statement does or how safely.
_PRAGMAS = (
    "query_only",
    "foreign_keys",
    "recursive_triggers",
    "ignore_check_constraints",
    "read_uncommitted",
    "busy_timeout",
    "synchronous",
)
_TEMPORARIES = "SELECT type, name FROM sqlite_temp_master WHERE name NOT GLOB 'sqlite_*'"


def _quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def _works_on_other_threads(connection: Any) -> bool:
    """sqlite3 does not show `check_same_thread`, so try."""
    refusals = []

    def touch() -> None:
        try:
            connection.cursor().close()
        except sqlite3.ProgrammingError as error:
            refusals.append(error)

    thread = threading.Thread(target=touch, daemon=True)
    thread.start()
    thread.join()
    return not refusals


class SqliteSteward(Steward):
    attributes = ("autocommit", "isolation_level", "row_factory", "text_factory")

    def learn(self, connection: Any, clues: Clues) -> None:
        if self.is_broken(connection):
            raise ConfigError("connect returned a closed connection; it must make a new one")
        if not _works_on_other_threads(connection):
            raise ConfigError(
                "this sqlite3 connection is tied to one thread, and a pool lends it to many;"
                " pass check_same_thread=False to sqlite3.connect"
            )
        # The first return would roll it back. With autocommit=False, one is always open.
        if connection.in_transaction and getattr(connection, "autocommit", None) is not False:
            raise ConfigError("connect left a transaction open; commit in connect")
        self.note_client(connection)
        if self.resets_session:
            self.state = self.read_state(connection)
            self.restore_client(connection)

    def read_state(self, connection: Any) -> tuple[list[Any], list[Any], list[str]]:
        """The pragmas, temporary objects and attached databases."""
        connection.text_factory = str
        with closing(sqlite3.Cursor(connection)) as cursor:
            return (
                [cursor.execute(f"PRAGMA {name}").fetchone() for name in _PRAGMAS],
                cursor.execute(_TEMPORARIES).fetchall(),
                [row[1] for row in cursor.execute("PRAGMA database_list")],
            )

    def roll_back(self, connection: Any) -> None:
        if connection.in_transaction:
            connection.rollback()
            # With autocommit=True that does nothing, even after an explicit BEGIN.
            if getattr(connection, "autocommit", None) is True:
                connection.execute("ROLLBACK")

    def reset(self, connection: Any) -> None:
        self.roll_back(connection)
        if self.resets_session and (state := self.read_state(connection)) != self.state:
            self.restore_state(connection, *state[1:])
        self.restore_client(connection)

    def restore_state(self, connection: Any, temporaries: list[Any], databases: list[str]) -> None:
        if hasattr(connection, "autocommit"):
            # Otherwise a transaction may always be open, in which some of this has no effect.
            connection.autocommit = True
        connection.execute("PRAGMA query_only = 0")
        for kind, name in set(temporaries) - set(self.state[1]):
            connection.execute(f"DROP {kind} IF EXISTS temp.{_quoted(name)}")
        for name in set(databases) - set(self.state[2]):
            connection.execute(f"DETACH {_quoted(name)}")
        for name, (value,) in zip(_PRAGMAS, self.state[0], strict=True):
            connection.execute(f"PRAGMA {name} = {value:d}")
        if self.read_state(connection) != self.state:
            raise SessionChangedError("a borrower dropped or detached what connect had set up")

    def is_broken(self, connection: Any) -> bool:
        try:
            _ = connection.total_changes
        except sqlite3.ProgrammingError:  # the only sign that it is closed
            return True
        return False

    def abort(self, connection: Any) -> None:
        if not self.is_broken(connection):
            connection.interrupt()
