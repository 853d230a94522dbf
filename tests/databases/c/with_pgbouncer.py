"""Usage: with_pgbouncer.py COMMAND...

Under tests/servers/run.py, runs COMMAND behind PgBouncer in each of its modes.
"""

import os
import subprocess
import sys

from daemons import PgBouncer

for mode in ("session", "transaction"):
    with PgBouncer(int(os.environ["MILLPOND_DIRECT_PORT"]), pool_size=2, mode=mode) as pooler:
        subprocess.run(sys.argv[1:], env=os.environ | {"PGPORT": str(pooler.port)}, check=True)
