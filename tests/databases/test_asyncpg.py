"""The asyncpg connection object between loans."""

import asyncio
import json

import asyncpg
import pytest

import millpond.dbapi

pytestmark = pytest.mark.usefixtures("postgres")


def on_pool(body, connect=asyncpg.connect):
    async def main():
        async with millpond.dbapi.async_pool(connect, max_size=1) as pool:
            await body(pool)
            return pool.stats().created

    return asyncio.run(main())


def test_listeners_and_transaction_go_back_to_connects():
    heard = asyncio.Queue()

    async def listen(connection, who):
        await connection.add_listener("news", lambda *_: heard.put_nowait(who))
        return connection

    async def connect():
        return await listen(await asyncpg.connect(), "connect")

    async def body(pool):
        async with pool.borrow() as first:
            await listen(first, "first")
            first.add_query_logger(heard.put_nowait)
            unfinished = first.transaction()
            await unfinished.start()
        async with pool.borrow() as second:
            await heard.get()  # The first's own BEGIN.
            async with second.transaction():
                await second.execute("notify news")
                with pytest.raises(millpond.StaleLeaseError):
                    await unfinished.rollback()
            assert (await asyncio.wait_for(heard.get(), 20), heard.empty()) == ("connect", True)

    assert on_pool(body, connect) == 1


def test_connects_codecs_stay_and_a_borrowers_go():
    async def decode(connection, kind):
        await connection.set_type_codec(
            kind, schema="pg_catalog", encoder=json.dumps, decoder=json.loads
        )
        return connection

    async def connect():
        return await decode(await asyncpg.connect(), "json")

    async def body(pool):
        for _ in range(2):
            async with pool.borrow() as connection:
                assert tuple(await connection.fetchrow("select '1'::json, '1'::jsonb")) == (1, "1")
                await decode(connection, "jsonb")
                assert await connection.fetchval("select '1'::jsonb") == 1

    assert on_pool(body, connect) == 2


def test_handle_serves_all_of_asyncpg():
    async def body(pool):
        async with pool.borrow() as connection, connection.transaction():
            await connection.execute(query="create temp table t (a int)")
            await connection.executemany("insert into t values ($1)", [[1], [2]])
            await connection.copy_records_to_table("t", records=[[3]])
            statement = await connection.prepare("select a from t where a > $1")
            assert isinstance(statement, asyncpg.prepared_stmt.PreparedStatement)
            assert [row[0] async for row in statement.cursor(1)] == [2, 3]
            cursor = await connection.cursor("select a from t")
            assert (await cursor.fetchrow())[0] == 1
        with pytest.raises(millpond.StaleLeaseError):
            await cursor.fetchrow()

    assert on_pool(body) == 1


def test_cancelled_task_leaves_no_query_running(running):
    async def sleep(pool):
        async with pool.borrow() as connection:
            await connection.execute("select 'slow', pg_sleep(60)")

    async def body(pool):
        await pool.open()
        with pytest.raises(asyncio.TimeoutError):
            await asyncio.wait_for(sleep(pool), 0.3)
        async with pool.borrow():
            assert running("'slow'") == 0

    assert on_pool(body) == 2
