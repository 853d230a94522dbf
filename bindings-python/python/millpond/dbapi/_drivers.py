"""Which steward suits a connection. A driver's module is imported only once it is in use."""

import sys
from typing import Any

from ._postgres import AsyncpgSteward, Pg8000Steward, Psycopg2Steward
from ._steward import Steward


def _driver(connection: Any) -> set[str]:
    """The packages that its classes come from. `__class__` sees through instrumenting proxies."""
    return {base.__module__.partition(".")[0] for base in connection.__class__.__mro__}


def _is_psycopg(connection: Any) -> bool:
    """Also true of a wrapper that passes attributes on."""
    pq = sys.modules.get("psycopg.pq")
    return pq is not None and isinstance(getattr(connection, "pgconn", None), pq.PGconn)


def steward_class(connection: Any) -> type[Steward]:
    driver = _driver(connection)
    if _is_psycopg(connection):
        from ._psycopg import PsycopgSteward

        return PsycopgSteward
    if "sqlite3" in driver:
        from ._sqlite import SqliteSteward

        return SqliteSteward
    if "pymysql" in driver:
        from ._pymysql import PyMySQLSteward

        return PyMySQLSteward
    if "psycopg2" in driver:
        return Psycopg2Steward
    return Pg8000Steward if "pg8000" in driver else Steward


def async_steward_class(connection: Any) -> type[Steward] | None:
    if _is_psycopg(connection):
        from ._psycopg import AsyncPsycopgSteward

        return AsyncPsycopgSteward
    return AsyncpgSteward if "asyncpg" in _driver(connection) else None
