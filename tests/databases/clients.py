"""Every PostgreSQL driver behind one blocking interface, so that each test is written once."""

import asyncio
import os
import sys
import threading
from contextlib import ExitStack, closing, contextmanager

import asyncpg
import pg8000.dbapi
import psycopg
import psycopg2

import millpond.dbapi


class Psycopg:
    connection_type = psycopg.Connection
    placeholder = "%s"

    def __init__(self):
        self.cleanup = ExitStack()

    def connect(self, **where):
        return psycopg.connect(**where)

    def run(self, connection, sql, *values):
        with closing(connection.cursor()) as cursor:
            cursor.execute(sql, *[values] * bool(values))
            return cursor.fetchone()[0] if cursor.description else None

    def commit(self, connection):
        connection.commit()

    def keep_something(self, connection):
        """Gives a function that runs SQL through an object that was made during the loan."""
        return connection.cursor().execute

    def as_setup(self, *statements):
        return lambda connection: [self.run(connection, sql) for sql in statements]

    def pool(self, *statements, commit=True, where=None, **options):
        """Of one connection, whose `connect` runs these statements."""

        def connect():
            connection = self.connect(**where or {})
            for statement in statements:
                self.run(connection, *[statement] if isinstance(statement, str) else statement)
            if commit:
                connection.commit()
            return connection

        return self.cleanup.enter_context(millpond.dbapi.pool(connect, **{"max_size": 1} | options))

    def borrow(self, pool):
        return pool.borrow()

    def close(self, pool):
        return pool.close()

    def loan(self, pool, *statements, commit=True):
        with self.borrow(pool) as connection:
            answers = [self.run(connection, sql) for sql in statements]
            if commit:
                self.commit(connection)
        return answers[-1]


class Preparing(Psycopg):
    """psycopg's reset differs while it has prepared statements to spare."""

    def loan(self, pool, *statements, commit=True):
        with pool.borrow() as connection:
            connection.execute("select 'spared'", prepare=True)
            connection.commit()
        return super().loan(pool, *statements, commit=commit)


class Psycopg2(Psycopg):
    connection_type = psycopg2.extensions.connection

    def connect(self, **where):
        return psycopg2.connect("", **where)


class Pg8000(Psycopg):
    connection_type = pg8000.dbapi.Connection

    def connect(self, user="postgres", port=None, dbname="postgres", **startup):
        host, port = os.environ["PGHOST"], int(port or os.environ["PGPORT"])
        name, password = startup.pop("application_name", None), os.environ.get("PGPASSWORD")
        # Making a TLS context for each connection is slow, and this server has no certificate.
        return pg8000.dbapi.connect(
            user,
            host,
            dbname,
            port,
            password,
            ssl_context=False,
            application_name=name,
            startup_params=startup,
        )


class AsyncPsycopg(Psycopg):
    connection_type = psycopg.AsyncConnection

    def __init__(self):
        super().__init__()
        self.loop = asyncio.new_event_loop()
        thread = threading.Thread(target=self.loop.run_forever)
        thread.start()
        for step in (self.loop.close, thread.join):
            self.cleanup.callback(step)
        self.cleanup.callback(self.loop.call_soon_threadsafe, self.loop.stop)
        self.cleanup.callback(self.wait, self.loop.shutdown_asyncgens)

    def wait(self, function, *args):
        async def call():
            return await function(*args)

        return asyncio.run_coroutine_threadsafe(call(), self.loop).result()

    async def connect(self, **where):
        return await psycopg.AsyncConnection.connect(**where)

    async def query(self, connection, sql, *values):
        cursor = await connection.execute(sql, values or None)
        return (await cursor.fetchone())[0] if cursor.description else None

    async def end(self, connection):
        await connection.commit()

    def run(self, connection, sql, *values):
        return self.wait(self.query, connection, sql, *values)

    def commit(self, connection):
        self.wait(self.end, connection)

    def keep_something(self, connection):
        cursor = connection.cursor()
        return lambda sql: self.wait(cursor.execute, sql)

    def as_setup(self, *statements):
        async def setup(connection):
            for sql in statements:
                await self.query(connection, sql)

        return setup

    def pool(self, *statements, commit=True, where=None, **options):
        async def connect():
            connection = await self.connect(**where or {})
            for it in statements:
                await self.query(connection, *[it] if isinstance(it, str) else it)
            if commit:
                await self.end(connection)
            return connection

        pool = millpond.dbapi.async_pool(connect, **{"max_size": 1} | options)
        self.cleanup.callback(self.close, pool)
        return pool

    @contextmanager
    def borrow(self, pool):
        scope = pool.borrow()
        connection = self.wait(scope.__aenter__)
        try:
            yield connection
        except BaseException:
            self.wait(scope.__aexit__, *sys.exc_info())
            raise
        self.wait(scope.__aexit__, None, None, None)

    def close(self, pool):
        return self.wait(pool.close)


class Asyncpg(AsyncPsycopg):
    """With the transaction that the others begin by themselves."""

    connection_type = asyncpg.Connection
    placeholder = "$1"

    async def connect(self, user=None, port=None, dbname=None, **settings):
        return await asyncpg.connect(
            user=user, port=port, database=dbname, server_settings=settings
        )

    async def query(self, connection, sql, *values):
        if not connection.is_in_transaction():
            await connection.execute("begin")
        if sql.startswith(("select", "show", "execute")):
            return await connection.fetchval(sql, *values)
        await connection.execute(sql)

    async def end(self, connection):
        if connection.is_in_transaction():
            await connection.execute("commit")

    def keep_something(self, connection):
        statement = self.wait(connection.prepare, "select current_setting('app.tenant', true)")
        return lambda _: self.wait(statement.fetch)


CLIENTS = {
    "psycopg": Psycopg,
    "preparing": Preparing,
    "asyncio": AsyncPsycopg,
    "psycopg2": Psycopg2,
    "pg8000": Pg8000,
    "asyncpg": Asyncpg,
}
