"""millpond and its peers behind one blocking interface, so that each fault is written once."""

import asyncio
import os
import threading

import asyncpg
import psycopg
import psycopg_pool
import sqlalchemy

import millpond.dbapi
from millpond.sqlalchemy import MillpondPool


class Contender:
    """A pool of at most `size`, whose callers wait `timeout` seconds."""

    language = "Python"
    modes = ("defaults", "validating")

    def __init__(self, size, timeout, validating=False, **options):
        self.size, self.timeout, self.validating, self.options = size, timeout, validating, options
        self.start()

    def connection(self, loan):
        return loan

    def query(self, loan, sql):
        connection = self.connection(loan)
        (answer,) = connection.execute(sql).fetchone()
        connection.commit()
        return answer

    def echo(self, loan, number):
        return self.query(loan, f"select {number:d}")

    def ask(self, number=1):
        return self.request(f"select {number:d}")

    def request(self, sql):
        loan = self.acquire()
        try:
            return self.query(loan, sql)
        finally:
            self.release(loan)


class Millpond(Contender):
    name = "millpond"
    modes = ("defaults",)

    def start(self):
        options = {"max_size": self.size, "acquire_timeout": self.timeout, **self.options}
        self.pool = millpond.dbapi.pool(psycopg.connect, **options)

    def acquire(self):
        return self.pool.acquire()

    def connection(self, loan):
        return loan.resource

    def release(self, loan):
        loan.release()

    def close(self):
        self.pool.close(timeout=0)


class PsycopgPool(Contender):
    name = "psycopg_pool"

    def start(self):
        kind = psycopg_pool.ConnectionPool
        check = kind.check_connection if self.validating else None
        self.pool = kind(min_size=self.size, timeout=self.timeout, check=check, open=True)

    def acquire(self):
        return self.pool.getconn()

    def release(self, loan):
        self.pool.putconn(loan)

    def close(self):
        self.pool.close(timeout=0)


class SQLAlchemy(Contender):
    name = "SQLAlchemy"

    def start(self, **arguments):
        self.engine = sqlalchemy.create_engine(
            "postgresql+psycopg://",
            pool_size=self.size,
            max_overflow=0,
            pool_timeout=self.timeout,
            pool_pre_ping=self.validating,
            **arguments,
        )

    def acquire(self):
        return self.engine.connect()

    def query(self, loan, sql):
        answer = loan.exec_driver_sql(sql).scalar()
        loan.commit()
        return answer

    def release(self, loan):
        loan.close()

    def close(self):
        self.engine.dispose()


class MillpondInSQLAlchemy(SQLAlchemy):
    name = "millpond in SQLAlchemy"
    modes = ("defaults",)

    def start(self):
        super().start(poolclass=MillpondPool, millpond_options=self.options)


class AsyncContender(Contender):
    """Runs the pool on an event loop of its own, and on a new one in a forked child."""

    language = "asyncio"
    pid = None

    def run(self, coroutine):
        if self.pid != os.getpid():
            self.pid, self.loop = os.getpid(), asyncio.new_event_loop()
            threading.Thread(target=self.loop.run_forever, daemon=True).start()
        return asyncio.run_coroutine_threadsafe(coroutine, self.loop).result()

    def start(self):
        self.pool = self.run(self.make())

    def acquire(self):
        return self.run(self.take())

    def query(self, loan, sql):
        return self.run(self.fetch(self.connection(loan), sql))

    async def fetch(self, connection, sql):
        (answer,) = await (await connection.execute(sql)).fetchone()
        await connection.commit()
        return answer

    def release(self, loan):
        self.run(self.give(loan))

    def close(self):
        self.run(self.end())
        self.loop.call_soon_threadsafe(self.loop.stop)


class AsyncMillpond(AsyncContender):
    name = "millpond"
    modes = ("defaults",)

    async def make(self):
        options = {"max_size": self.size, "acquire_timeout": self.timeout, **self.options}
        return millpond.dbapi.async_pool(psycopg.AsyncConnection.connect, **options)

    async def take(self):
        return await self.pool.acquire()

    def connection(self, loan):
        return loan.resource

    async def give(self, loan):
        await loan.release()

    async def end(self):
        await self.pool.close(timeout=0.5)


class AsyncPsycopgPool(AsyncContender):
    name = "psycopg_pool"

    async def make(self):
        kind = psycopg_pool.AsyncConnectionPool
        check = kind.check_connection if self.validating else None
        pool = kind(min_size=self.size, timeout=self.timeout, check=check, open=False)
        await pool.open()
        return pool

    async def take(self):
        return await self.pool.getconn()

    async def give(self, loan):
        await self.pool.putconn(loan)

    async def end(self):
        await self.pool.close(timeout=0)


class Asyncpg(AsyncContender):
    name = "asyncpg"

    async def make(self):
        setup = (lambda connection: connection.execute("select 1")) if self.validating else None
        return await asyncpg.create_pool(min_size=0, max_size=self.size, setup=setup)

    async def take(self):
        return await self.pool.acquire(timeout=self.timeout)

    async def fetch(self, connection, sql):
        return await connection.fetchval(sql)

    async def give(self, loan):
        await self.pool.release(loan)

    async def end(self):
        self.pool.terminate()


OURS = [Millpond, MillpondInSQLAlchemy, AsyncMillpond]
PEERS = [PsycopgPool, SQLAlchemy, AsyncPsycopgPool, Asyncpg]
