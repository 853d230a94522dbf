"""The example service under `gunicorn --preload`, through a restart of its database."""

import itertools
import os
import socket
import subprocess
import sys
import threading
from collections import Counter
from contextlib import closing, contextmanager, suppress
from http.client import HTTPConnection
from pathlib import Path

import psycopg
import pytest
from daemons import HOST, PgBouncer
from faults import control, in_background

EXAMPLE = Path(__file__).parents[2] / "examples" / "web"
WORKERS, MAX_SIZE, CLIENTS = 3, 4, 24
BOUNCER_POOL_SIZE = 3


@contextmanager
def service(database_port):
    with socket.create_server((HOST, 0)) as listener:
        command = [sys.executable, "-m", "gunicorn", "--preload", "--no-control-socket"]
        command += [f"--workers={WORKERS}", "--threads=8", f"--bind=fd://{listener.fileno()}"]
        process = subprocess.Popen(
            [*command, "app:application"],
            cwd=EXAMPLE,
            env=os.environ | {"PGPORT": str(database_port)},
            pass_fds=[listener.fileno()],
        )
        port = listener.getsockname()[1]
    try:
        yield port
    finally:
        process.terminate()
        process.wait()


def get(port, number):
    with closing(HTTPConnection(HOST, port, timeout=30)) as client:
        client.request("GET", f"/square/{number}")
        response = client.getresponse()
        return response.status, response.read()


def serve_through_restart(database_port, eventually):
    """Returns each answer's verdict, and the most connections that the server had at once."""
    verdicts, counts, numbers, finished = [], [], itertools.count(), threading.Event()

    def ask():
        while not finished.wait(0.005):
            number = next(numbers)
            status, body = get(port, number)
            verdicts.append(status if status != 200 else int(body) == number**2)

    def count_connections():
        count = "select count(*) from pg_stat_activity where application_name = 'squares'"
        while not finished.wait(0.01):
            with (
                suppress(psycopg.OperationalError),
                psycopg.connect(port=os.environ["MILLPOND_DIRECT_PORT"], autocommit=True) as admin,
            ):
                while not finished.wait(0.01):
                    counts.append(admin.execute(count).fetchone()[0])

    def serve(count):
        before = len(verdicts)
        eventually(lambda: verdicts[before:].count(True) >= count)

    with service(database_port) as port:
        jobs = [in_background(job) for job in [count_connections, *[ask] * CLIENTS]]
        try:
            serve(500)
            control("restart")
            serve(500)
        finally:
            finished.set()
        for job in jobs:
            job.result()
    return Counter(verdicts), max(counts)


@pytest.mark.usefixtures("postgres")
def test_no_wrong_row_and_no_more_connections_than_the_pools_allow(eventually):
    verdicts, most = serve_through_restart(os.environ["MILLPOND_DIRECT_PORT"], eventually)
    assert verdicts.keys() <= {True, 503}
    assert 0 < most <= WORKERS * MAX_SIZE


@pytest.mark.usefixtures("postgres")
def test_behind_pgbouncer_in_transaction_mode(eventually):
    with PgBouncer(int(os.environ["MILLPOND_DIRECT_PORT"]), BOUNCER_POOL_SIZE) as bouncer:
        verdicts, most = serve_through_restart(bouncer.port, eventually)
    assert verdicts.keys() <= {True, 503}
    assert 0 < most <= BOUNCER_POOL_SIZE
