'use strict';
// Behind PgBouncer.
const assert = require('node:assert/strict');
const { before, test } = require('node:test');
const { pool: pgPool } = require('millpond/pg');
const { Pool } = require('pg');
const { admin, ask, row, send, until } = require('./clients');
const { startBouncer } = require('./server');

const SESSION = `select 'caf' || chr(233), current_setting('application_name'),
  current_setting('TimeZone'), current_setting('DateStyle'), current_setting('client_encoding')`;

before(() =>
  admin(
    "create database node_latin encoding latin1 locale 'C' template template0",
    {},
    'create role node_other',
  ),
);

/** A connection string cannot give pg these, though PgBouncer tracks them. */
class Traveller extends require('pg').Client {
  getStartupConf() {
    return { ...super.getStartupConf(), TimeZone: 'Asia/Tokyo', DateStyle: 'ISO, DMY' };
  }
}

for (const mode of ['session', 'transaction']) {
  test(`in ${mode} mode, each loan has the session that pg.Pool would`, async (t) => {
    const config = {
      port: await startBouncer(t, mode),
      database: 'node_latin',
      application_name: "it's",
    };
    const theirs = new Pool({ ...config, Client: Traveller });
    const expected = await row(theirs, SESSION).finally(() => theirs.end());
    assert.deepEqual([expected[0], expected[2]], ['café', 'Asia/Tokyo']);
    const setup = 'set session characteristics as transaction isolation level serializable';
    const pool = pgPool(() => new Traveller(config), { maxSize: 1, setup });
    try {
      for (let loan = 0; loan < 3; loan++) {
        assert.deepEqual(await ask(pool, SESSION), expected);
        assert.deepEqual(await ask(pool, 'show transaction_isolation'), ['serializable']);
        await send(pool, "set time zone 'Europe/Oslo'; set application_name = other");
      }
      assert.equal(pool.stats().created, 1);
    } finally {
      await pool.close();
    }
  });

  test(`in ${mode} mode, a query that timed out is cancelled`, async (t) => {
    const pool = pgPool({ port: await startBouncer(t, mode) });
    const slow = `select pg_sleep(60), '${mode}'`;
    const isRunning = async () =>
      (await admin(
        `select from pg_stat_activity where state = 'active' and query = $$${slow}$$`,
      )) !== undefined;
    const lease = await pool.acquire();
    const cancelled = assert.rejects(lease.resource.query(slow), { code: '57014' });
    await until(isRunning);
    lease.discard();
    await pool.close();
    await cancelled;
    assert.equal(await isRunning(), false);
  });
}

test("another client's leftovers are not taken for the session's own", async (t) => {
  const port = await startBouncer(t);
  const other = pgPool({ port }, { resetSession: false });
  await send(other, 'set search_path = leftover; set role node_other');
  await other.close();
  const pool = pgPool({ port }, { setup: "set time zone 'Europe/Oslo'" });
  const state = "select current_user, current_setting('search_path'), current_setting('TimeZone')";
  assert.deepEqual(await ask(pool, state).finally(() => pool.close()), [
    'postgres',
    '"$user", public',
    'Europe/Oslo',
  ]);
});

test('many clients share a session with resetSession off', async (t) => {
  const pool = pgPool({ port: await startBouncer(t) }, { resetSession: false, maxSize: 8 });
  const numbers = Array.from({ length: 200 }, (_, number) => number);
  // Each leaves a transaction open, which would keep the one session from the others.
  const echo = (number) => send(pool, `begin; select ${number} as n`);
  const results = await Promise.all(numbers.map(echo)).finally(() => pool.close());
  assert.deepEqual(
    results.map(([, { rows }]) => rows[0].n),
    numbers,
  );
});
