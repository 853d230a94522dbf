"""Sixteen threads serve requests from a SQLite database, first without a pool and then with one."""

import sqlite3
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, closing
from pathlib import Path

import millpond

REQUESTS = 4000
THREADS = 16
TABLES = 50


def serve(connection: Callable[[], AbstractContextManager[sqlite3.Connection]]) -> float:
    """Serves every request, and returns the milliseconds that took."""

    def handle(request: int) -> None:
        with connection() as conn:
            conn.execute(f"select count(*) from t{request % TABLES}").fetchone()

    started = time.perf_counter()
    with ThreadPoolExecutor(THREADS) as threads:
        list(threads.map(handle, range(REQUESTS)))
    return (time.perf_counter() - started) * 1000


def main(database: Path) -> None:
    def connect() -> sqlite3.Connection:
        return sqlite3.connect(database, check_same_thread=False)

    with closing(connect()) as conn:
        tables = "".join(f"create table t{table} (id, name);" for table in range(TABLES))
        conn.executescript(f"begin; {tables} commit;")

    fresh = serve(lambda: closing(connect()))

    millpond.configure(create=connect, destroy=lambda conn: conn.close(), max_size=4)
    pooled = serve(millpond.borrow)
    stats = millpond.stats()
    millpond.close()

    print(f"Python: {stats.acquired} requests served by {THREADS} threads")
    print(f"  without a pool {fresh:6.0f} ms, {REQUESTS} connections created")
    print(f"  with millpond  {pooled:6.0f} ms, {stats.created} connections created")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(Path(folder, "demo.db"))
