"""A web service on the singleton pool. libpq's PGHOST, PGPORT and so on say where the database is.

gunicorn --preload --workers 3 --threads 8 --chdir examples/web app:application
curl localhost:8000/square/12
"""

import re
from collections.abc import Callable
from typing import Any

import psycopg

import millpond
import millpond.dbapi


def connect() -> psycopg.Connection[Any]:
    return psycopg.connect(application_name="squares", autocommit=True)


millpond.configure(**millpond.dbapi.hooks(connect), name="squares", max_size=4, acquire_timeout=2)

# Fail now if the database is out of reach. The workers that are forked from here each start with
# an empty pool, and this process has no further use for its connection.
millpond.open()
millpond.retire_all()


def square(number: int) -> str:
    with millpond.borrow() as connection:
        rows = connection.execute("select %(n)s::bigint * %(n)s", {"n": number}).fetchall()
    return str(rows[0][0])


def respond(path: str) -> tuple[str, str]:
    route = re.fullmatch(r"/square/([0-9]{1,9})", path)
    if route is None:
        return "404 Not Found", "try /square/12"
    try:
        return "200 OK", square(int(route[1]))
    except (millpond.PoolError, psycopg.OperationalError):
        return "503 Service Unavailable", "the database is away"


def application(environ: dict[str, Any], start_response: Callable[..., object]) -> list[bytes]:
    status, body = respond(environ["PATH_INFO"])
    start_response(status, [("Content-Type", "text/plain")])
    return [f"{body}\n".encode()]
