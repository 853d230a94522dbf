#!/usr/bin/env python3
"""Usage: run.py COMMAND...

Runs COMMAND beside a private PostgreSQL and a fault proxy, and exits as it did. COMMAND gets
PGHOST, PGPORT (through the proxy), PGUSER, PGDATABASE, MILLPOND_DIRECT_PORT and
MILLPOND_CONTROL_PORT.

The control port takes one command a line, and answers `ok` when it is done:

  pass       lifts `refuse` and `blackhole`; bytes that were held back now arrive
  refuse     new connections are reset
  drop       cuts the open connections
  blackhole  open and new connections get no bytes until `pass`
  strand     the open connections never get another byte, even after `pass`
  restart    restarts the server; `stop` and `start` are its halves
  sql TEXT   runs one statement on the server, as its superuser
  attempts   answers how many connections were tried since it was last asked
"""

import os
import signal
import subprocess
import sys

from daemons import HOST, Postgres
from proxy import Proxy


def environment(proxy):
    """Leaves out the user's own PG variables, which could send a client to another server."""
    return {name: value for name, value in os.environ.items() if not name.startswith("PG")} | {
        "PGHOST": HOST,
        "PGPORT": str(proxy.port),
        "PGUSER": "postgres",
        "PGDATABASE": "postgres",
        "MILLPOND_DIRECT_PORT": str(proxy.server.port),
        "MILLPOND_CONTROL_PORT": str(proxy.control_port),
    }


def main(command):
    for number in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, lambda number, _: sys.exit(128 + number))
    with Postgres() as server, Proxy(server) as proxy:
        status = subprocess.call(command, env=environment(proxy))
    return status if status >= 0 else 128 - status


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]) if sys.argv[1:] else __doc__)
