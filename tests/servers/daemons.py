"""Private database servers: each has a temporary folder and a loopback port of its own."""

import os
import pwd
import random
import shutil
import signal
import socket
import subprocess
import tempfile
import time
from pathlib import Path

HOST = "127.0.0.1"
PATIENCE = 60


def free_port():
    """A port below the ephemeral range, so that no client takes it while its server restarts."""
    while True:
        port = random.randrange(20_000, 32_000)
        with socket.socket() as probe:
            try:
                probe.bind((HOST, port))
            except OSError:
                continue
        return port


def program(name):
    """Looks in `MILLPOND_SERVER_PATH` first. Debian keeps servers off an ordinary user's PATH."""
    versions = Path("/usr/lib/postgresql").glob("*/bin")
    newest_first = sorted(versions, key=lambda path: float(path.parent.name), reverse=True)
    chosen = os.environ.get("MILLPOND_SERVER_PATH", "").split(os.pathsep)
    folders = [
        *filter(None, chosen),
        *map(str, newest_first),
        os.environ.get("PATH", ""),
        "/usr/sbin",
    ]
    found = shutil.which(name, path=os.pathsep.join(folders))
    if found is None:
        raise FileNotFoundError(f"{name} is not installed; run: make servers")
    return found


class Daemon:
    """A server that runs inside a `with` block. Subclasses give its commands."""

    stop_signal = signal.SIGTERM
    ready_message: str

    def __init__(self):
        self.port = free_port()
        self.process = None
        self.identity = {}
        # The servers refuse to run as root, and another user may not reach root's TMPDIR.
        as_root = os.geteuid() == 0
        self.folder = Path(tempfile.mkdtemp(prefix="millpond-", dir="/tmp" if as_root else None))
        self.log = self.folder / "log"
        if as_root:
            nobody = pwd.getpwnam("nobody")
            os.chown(self.folder, nobody.pw_uid, nobody.pw_gid)
            self.identity = {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}

    def prepare(self):
        raise NotImplementedError

    def command(self):
        raise NotImplementedError

    def spawn(self, command):
        with self.log.open("w") as log:
            return subprocess.Popen(
                command,
                cwd=self.folder,
                env={"PATH": os.defpath, "HOME": str(self.folder), "LC_ALL": "C"},
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                **self.identity,
            )

    def run(self, *command):
        if self.spawn(command).wait() != 0:
            raise RuntimeError(f"{command[0]} failed:\n{self.log.read_text()}")

    def start(self):
        if self.process is not None:
            return
        self.process = self.spawn(self.command())
        deadline = time.monotonic() + PATIENCE
        while self.ready_message not in self.log.read_text():
            if self.process.poll() is not None or time.monotonic() > deadline:
                raise RuntimeError(f"{type(self).__name__} did not start:\n{self.log.read_text()}")
            time.sleep(0.005)

    def stop(self):
        process, self.process = self.process, None
        if process is None:
            return
        process.send_signal(self.stop_signal)
        try:
            process.wait(PATIENCE)
        except subprocess.TimeoutExpired:
            process.kill()
            process.wait()

    def restart(self):
        self.stop()
        self.start()

    def __enter__(self):
        try:
            self.prepare()
            self.start()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        self.stop()
        shutil.rmtree(self.folder)


class Postgres(Daemon):
    """User `postgres`, database `postgres`, no password. Only `guarded` is asked for one."""

    stop_signal = signal.SIGINT  # a fast shutdown, which does not wait for clients
    ready_message = "ready to accept connections"

    def prepare(self):
        options = ["--username=postgres", "--auth=trust", "--encoding=UTF8", "--no-sync"]
        self.run(program("initdb"), *options, "data")
        rules = self.folder / "data" / "pg_hba.conf"
        rules.write_text(f"host all guarded {HOST}/32 scram-sha-256\n{rules.read_text()}")

    def sql(self, statement):
        login = [f"--host={HOST}", f"--port={self.port}", "--username=postgres"]
        command = [program("psql"), *login, "--no-psqlrc", "--command", statement]
        subprocess.run(command, env={}, check=True, capture_output=True)

    def command(self):
        settings = {
            "listen_addresses": HOST,
            "port": self.port,
            "unix_socket_directories": "",
            "fsync": "off",
            "max_connections": 200,
            "shared_buffers": "32MB",
        }
        flags = [f"--{name}={value}" for name, value in settings.items()]
        return [program("postgres"), "-D", "data", *flags]


class MariaDB(Daemon):
    """User `root`, database `test`, no password."""

    ready_message = "ready for connections"

    def options(self):
        return ["--no-defaults", f"--datadir={self.folder}/data", "--innodb-log-file-size=4M"]

    def prepare(self):
        no_password = "--auth-root-authentication-method=normal"
        self.run(program("mariadb-install-db"), *self.options(), no_password, "--force")

    def address(self):
        return [f"--bind-address={HOST}", f"--port={self.port}", "--socket=socket"]

    def command(self):
        return [program("mariadbd"), *self.options(), *self.address()]


class MySQL(MariaDB):
    """As `MariaDB`, and with GTIDs on."""

    ready_message = "mysqld: ready for connections"

    def prepare(self):
        self.run(program("mysqld"), *self.options(), "--initialize-insecure")
        script = self.folder / "init.sql"
        script.write_text("create database if not exists test;")
        script.chmod(0o644)

    def command(self):
        gtids = ["--server-id=1", "--log-bin", "--gtid-mode=on", "--enforce-gtid-consistency"]
        more = [f"--init-file={self.folder}/init.sql", "--loose-mysqlx=off", *gtids]
        return [program("mysqld"), *self.options(), *self.address(), *more]


def mysql_server():
    """MariaDB, unless `MILLPOND_MYSQL` is set."""
    return MySQL() if os.environ.get("MILLPOND_MYSQL") else MariaDB()


class PgBouncer(Daemon):
    """Shares `pool_size` connections to each database of the PostgreSQL on `server_port`."""

    ready_message = "process up"

    def __init__(self, server_port, pool_size, mode="transaction"):
        super().__init__()
        self.server_port = server_port
        self.pool_size = pool_size
        self.mode = mode

    def prepare(self):
        settings = self.folder / "pgbouncer.ini"
        settings.write_text(f"""
[databases]
* = host={HOST} port={self.server_port} user=postgres
[pgbouncer]
listen_addr = {HOST}
listen_port = {self.port}
unix_socket_dir =
auth_type = any
pool_mode = {self.mode}
default_pool_size = {self.pool_size}
server_login_retry = 1
""")
        settings.chmod(0o644)

    def command(self):
        return [program("pgbouncer"), "pgbouncer.ini"]
