'use strict';
const assert = require('node:assert/strict');
const { test } = require('node:test');
const knex = require('knex');
const { connectionPool } = require('millpond/knex');
const pg = require('millpond/pg');
const { admin } = require('./clients');
const { control } = require('./server');

function database(t) {
  const pool = pg.pool({}, { maxSize: 3, onEvent() {} });
  const db = knex({ client: 'pg', connectionPool: connectionPool(pool) });
  t.after(async () => {
    await db.destroy();
    assert.equal((await pool.close()).outstanding, 0);
  });
  return { db, pool };
}

test('queries, schema changes and transactions share a few connections', async (t) => {
  const { db, pool } = database(t);
  await db.schema.createTable('knex_rows', (table) => {
    table.integer('n');
    table.jsonb('details');
  });
  const insert = (n) => async (transaction) => {
    await transaction('knex_rows').insert({ n });
    if (n % 2) throw new Error('odd');
  };
  await Promise.allSettled(Array.from({ length: 20 }, (_, n) => db.transaction(insert(n))));
  assert.deepEqual(await db('knex_rows').count().sum('n'), [{ count: '10', sum: '90' }]);
  assert.equal(pool.stats().created, 3);
});

test('a connection whose query timed out is destroyed, and the query cancelled', async (t) => {
  const { db, pool } = database(t);
  await assert.rejects(db.raw('select pg_sleep(61)').timeout(50), { name: 'KnexTimeoutError' });
  assert.deepEqual((await db.raw('select 1 as one')).rows, [{ one: 1 }]);
  assert.equal(pool.stats().created, 2);
  await pool.close();
  assert.equal(
    await admin("select from pg_stat_activity where query = 'select pg_sleep(61)'"),
    undefined,
  );
});

test('a stream can be read to its end, or left', async (t) => {
  const { db } = database(t);
  const numbers = (count) => db.raw('select generate_series(1, ?::int) n', [count]).stream();
  assert.deepEqual(await numbers(2).toArray(), [{ n: 1 }, { n: 2 }]);
  assert.deepEqual(await numbers(100_000).take(1).toArray(), [{ n: 1 }]);
  assert.deepEqual(await numbers(1).toArray(), [{ n: 1 }]);
});

test('queries work again after a restart', async (t) => {
  const { db } = database(t);
  const query = () => db.raw('select 1');
  await Promise.all([query(), query(), query()]);
  await control('restart');
  assert.equal((await Promise.all([query(), query(), query()])).length, 3);
});
