"""The steward for PyMySQL."""

import re
from typing import Any

from pymysql.cursors import Cursor
from pymysql.err import MySQLError

from ._clues import Clues
from ._steward import SessionChangedError, Steward

_COM_RESET_CONNECTION = 0x1F
# These move by themselves.
_READINGS = {
    *("error_count", "warning_count", "in_transaction", "last_gtid", "statement_id"),
    *("identity", "insert_id", "last_insert_id", "pseudo_thread_id"),
    *("rand_seed1", "rand_seed2", "timestamp"),
}
_MADE_OBJECTS = (
    "SHOW SESSION STATUS WHERE Value > 0"
    " AND Variable_name IN ('Com_create_table', 'Com_create_temporary_table', 'Com_prepare_sql')"
)
_MARIADB_USER_VARIABLES = "SELECT variable_name FROM information_schema.user_variables"
_MYSQL_USER_VARIABLES = (
    "SELECT variable_name FROM performance_schema.user_variables_by_thread"
    " WHERE thread_id = ps_current_thread_id()"
)


def _query(connection: Any, sql: str) -> Any:
    with connection.cursor(Cursor) as cursor:
        cursor.execute(sql)
        return cursor.fetchall()


def _text(value: str | bytes) -> str:
    return value.decode() if isinstance(value, bytes) else value


def _variables(connection: Any) -> dict[str, Any]:
    return {_text(name): value for name, value in _query(connection, "SHOW SESSION VARIABLES")}


def _user_variables(connection: Any, sql: str) -> list[str]:
    is_mariadb = "MariaDB" in connection.get_server_info()
    try:
        rows = _query(connection, _MARIADB_USER_VARIABLES if is_mariadb else _MYSQL_USER_VARIABLES)
    except MySQLError:  # MySQL lists them only for privileged users
        return re.findall(r"(?<![@\w])@[\w$.]+", sql)
    return ["@`" + _text(name).replace("`", "``") + "`" for (name,) in rows]


def _literal(connection: Any, value: object) -> str:
    """Reads the same in every character set and SQL mode."""
    if isinstance(value, str):
        return f"_utf8mb4 X'{value.encode().hex()}'"
    return str(connection.escape(value))


def _wipe(connection: Any) -> None:
    """Rolls back and clears the session. PyMySQL has no method for this command."""
    connection._execute_command(_COM_RESET_CONNECTION, b"")
    connection._read_ok_packet()


class PyMySQLSteward(Steward):
    attributes = ("cursorclass", "autocommit_mode")

    def learn(self, connection: Any, clues: Clues) -> None:
        self.note_client(connection)
        self.thread_id = connection.thread_id()
        self.autocommit = connection.get_autocommit()
        self.restoration = ""
        if not self.resets_session:
            return
        self.charset = connection.charset, connection.collation
        self.place = self.read_place(connection)
        sql = f"{clues.written()}\n{connection.init_command or ''}".lower()
        # A wipe would take temporary tables, prepared statements and locks that we cannot remake.
        if not _query(connection, _MADE_OBJECTS) and "get_lock" not in sql:
            self.learn_variables(connection, _user_variables(connection, sql))
        self.reset(connection)

    def learn_variables(self, connection: Any, user_variables: list[str]) -> None:
        """The session's variables are those that a wipe changes."""
        before = _variables(connection)
        values = {name: _query(connection, f"SELECT {name}")[0][0] for name in user_variables}
        typed = ", ".join(f"@@{name}" for name in before)
        values_before = dict(zip(before, _query(connection, f"SELECT {typed}")[0], strict=True))
        _wipe(connection)
        after = _variables(connection)
        # In the server's order, which has each character set before its collation.
        for name, value in before.items():
            if name == "autocommit" or (after[name] != value and name not in _READINGS):
                values[f"@@session.{name}"] = values_before[name]
        pairs = (f"{name} = {_literal(connection, value)}" for name, value in values.items())
        self.restoration = "SET " + ", ".join(pairs)

    def read_place(self, connection: Any) -> Any:
        return _query(connection, "SELECT DATABASE(), CURRENT_ROLE()")[0]

    def reset(self, connection: Any) -> None:
        if self.restoration:
            _wipe(connection)
        else:
            connection.rollback()
        if self.resets_session and (connection.charset, connection.collation) != self.charset:
            connection.set_character_set(*self.charset)
        if self.restoration:
            connection.query(self.restoration)
        connection.autocommit(self.autocommit)
        if self.resets_session:
            self.restore_place(connection)
        self.restore_client(connection)

    def restore_place(self, connection: Any) -> None:
        """A wipe leaves the database and the role alone."""
        database, role = self.read_place(connection)
        if role != self.place[1] or (database and not self.place[0]):
            raise SessionChangedError("a borrower changed the connection's role or database")
        if database != self.place[0]:
            connection.select_db(self.place[0])

    def ping(self, connection: Any) -> None:
        connection.ping(reconnect=False)

    def socket_owner(self, connection: Any) -> Any:
        return connection._sock

    def is_broken(self, connection: Any) -> bool:
        # One that a borrower reconnected has lost what `connect` set up.
        return super().is_broken(connection) or connection.thread_id() != self.thread_id

    def close(self, connection: Any) -> None:
        if connection.open:
            connection.close()
