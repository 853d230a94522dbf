"""sqlite3. It has no reset of its own, so a wipe undoes each change that it finds."""

import re
import sqlite3
import threading
from typing import Any

from millpond import ConfigError

from ._driver import Driver

# Those that last as long as the connection, and change what a statement does or how safely.
_PRAGMAS = (
    *("query_only", "foreign_keys", "recursive_triggers", "ignore_check_constraints"),
    *("read_uncommitted", "busy_timeout", "synchronous", "journal_mode", "locking_mode"),
    *("count_changes", "full_column_names", "short_column_names", "reverse_unordered_selects"),
    *("legacy_alter_table", "trusted_schema", "writable_schema", "secure_delete"),
)
_READINGS = {it: f"PRAGMA {it}" for it in _PRAGMAS}
_READINGS["case_sensitive_like"] = "SELECT 'a' NOT LIKE 'A'"  # That pragma can only be set.
# These change no session, since no trigger or view can run a pragma, attach or make a table.
_PLAIN = re.compile(r"\s*(select|insert|update|delete|replace|with|begin|commit|rollback)\b", re.I)
_HARMLESS = {
    *("cursor", "commit", "rollback", "close", "fetchone", "fetchmany", "fetchall"),
    *("__enter__", "__exit__", "__iter__", "__next__"),
}
#: What these install cannot be read back, and so not put back.
_INSTALLERS = {
    *("create_function", "create_aggregate", "create_window_function", "create_collation"),
    *("set_authorizer", "set_progress_handler", "set_trace_callback", "setlimit", "setconfig"),
}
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


class Sqlite(Driver):
    connection_type, own_method = sqlite3.Connection, "interrupt"
    attributes = ("autocommit", "isolation_level", "row_factory", "text_factory")
    #: `None` if no handle has told of a call since the last wipe, as under SQLAlchemy.
    was_loan_plain: bool | None = None

    @classmethod
    def is_in_step(cls, connection: Any, error: BaseException) -> bool:
        return True  # There is no server.

    def leaves_doubt(self, error: BaseException) -> bool:
        return False

    async def open(self) -> None:
        connection = self.connection
        if self.is_broken():
            raise ConfigError("connect returned a closed connection; it must make a new one")
        if not _works_on_other_threads(connection):
            raise ConfigError(
                "this sqlite3 connection is tied to one thread, and a pool lends it to many;"
                " pass check_same_thread=False to sqlite3.connect"
            )
        if self.is_disturbed():  # The first return would roll it back.
            raise ConfigError("connect left a transaction open; commit in connect")
        self.state = self.read_state()
        # A database in memory would go with its connection.
        if self.settings.resets_session and self.state[2]["main"]:
            self.lasting_methods = _INSTALLERS
        await super().open()

    def note_call(self, name: str, args: tuple[Any, ...]) -> None:
        is_statement = name in ("execute", "executemany") and args and isinstance(args[0], str)
        is_plain = bool(_PLAIN.match(args[0])) if is_statement else name in _HARMLESS
        self.was_loan_plain = is_plain and self.was_loan_plain is not False

    def read_state(self) -> tuple[dict[str, Any], list[Any], dict[str, str]]:
        """The pragmas, the temporary objects, and each database's file."""
        text_factory, self.connection.text_factory = self.connection.text_factory, str
        run = sqlite3.Cursor(self.connection).execute
        pragmas = {name: row[0] for name, sql in _READINGS.items() for row in run(sql).fetchall()}
        state = (
            pragmas,
            run(_TEMPORARIES).fetchall(),
            {it[1]: it[2] for it in run("PRAGMA database_list")},
        )
        self.connection.text_factory = text_factory
        return state

    def run(self, sql: str) -> None:
        self.connection.executescript(sql)

    def roll_back(self) -> None:
        if self.connection.in_transaction:
            self.connection.rollback()
            # With autocommit=True that does nothing, even after an explicit BEGIN.
            if getattr(self.connection, "autocommit", None) is True:
                self.connection.execute("ROLLBACK")

    def restore_client(self) -> None:
        super().restore_client()
        if self.is_disturbed():  # A borrower's autocommit=False began another at the rollback.
            self.roll_back()

    def wipe(self) -> None:
        was_loan_plain, self.was_loan_plain = self.was_loan_plain, None
        if was_loan_plain and self.settings.setup is None:
            return
        state, pragmas = self.read_state(), self.state[0]
        # WAL is a property of the file, which any connection may change for all.
        if "wal" in (state[0]["journal_mode"], pragmas["journal_mode"]):
            pragmas["journal_mode"] = state[0]["journal_mode"]
        if state == self.state:
            return
        connection = self.connection
        if hasattr(connection, "autocommit"):
            # Otherwise a transaction may always be open, in which some of this has no effect.
            connection.autocommit = True
        connection.execute("PRAGMA query_only = 0")
        for kind, name in set(state[1]) - set(self.state[1]):
            connection.execute(f"DROP {kind} IF EXISTS temp.{_quoted(name)}")
        for name in set(state[2]) - set(self.state[2]):
            connection.execute(f"DETACH {_quoted(name)}")
        for name, value in pragmas.items() - (state[0] | {"query_only": 0}).items():
            connection.execute(f"PRAGMA {name} = {value}").fetchall()
        if state[0]["locking_mode"] != pragmas["locking_mode"]:
            connection.execute("PRAGMA schema_version").fetchall()  # A read lets the lock go.
        if self.read_state() != self.state:
            raise ConfigError("a borrower dropped or detached what connect had set up")
        self.restore_client()

    def is_broken(self) -> bool:
        try:
            _ = self.connection.total_changes
        except sqlite3.ProgrammingError:  # the only sign that it is closed
            return True
        return False

    def is_disturbed(self) -> bool:
        # With autocommit=False, a transaction is always open.
        is_manual = getattr(self.connection, "autocommit", None) is False
        return self.connection.in_transaction and not is_manual

    def cancel(self) -> None:
        self.connection.interrupt()  # Any other call may wait for the query, holding the GIL.


DRIVERS = [Sqlite]
