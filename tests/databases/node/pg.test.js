'use strict';
// What a return resets, and what `setup` keeps.
const assert = require('node:assert/strict');
const { once } = require('node:events');
const { before, test } = require('node:test');
const millpond = require('millpond');
const { hooks } = require('millpond/pg');
const { Client } = require('pg');
const { admin, ask, PID, poolFor, row, send, until } = require('./clients');
const { control } = require('./server');

const SESSION = `select pg_backend_pid(), session_user, current_user, current_setting('search_path'),
  current_setting('TimeZone'), current_setting('statement_timeout'),
  current_setting('default_transaction_read_only'),
  coalesce(current_setting('app.tenant', true), ''), coalesce(current_setting('app.who', true), ''),
  (select count(*) from pg_class where relnamespace = pg_my_temp_schema()),
  (select count(*) from pg_locks where locktype = 'advisory' and pid = pg_backend_pid()),
  (select count(*) from pg_cursors where is_holdable),
  array(select name::text from pg_prepared_statements where from_sql order by 1),
  array(select pg_listening_channels() order by 1)`;
const MESS = `set search_path = elsewhere; set time zone 'Asia/Tokyo'; set statement_timeout = '1h';
  set app.tenant = 'other'; select set_config('app.who', 'someone', false); listen "Other";
  prepare "Theirs" as select 1; declare held cursor with hold for select 1;
  set session authorization node_b; set default_transaction_read_only = on`;
const CLUTTER = 'create temp table scratch (); select pg_advisory_lock(7)';

before(() => admin('create role node_a; create role node_b; create table node_rows (n int)'));

test("a borrower's session state does not reach the next", async (t) => {
  const pool = poolFor(t);
  const fresh = await ask(pool, SESSION);
  for (const mess of ['set role node_a', `${CLUTTER}; ${MESS}`, 'set statement_timeout = 500']) {
    await send(pool, mess);
    assert.deepEqual(await ask(pool, SESSION), fresh);
  }
});

const SETUP = `set search_path = "it's", public; set time zone 'Europe/Oslo'; listen ours;
  prepare ours as select 2; create temp table ours (); select pg_advisory_lock_shared(1);
  select set_config('App.' || 'Tenant', TENANT, false); set role node_a`;

for (const [kind, setup, tenant] of [
  ['text', SETUP.replace('TENANT', "'a''b'"), "a'b"],
  ['text with escapes', SETUP.replace('TENANT', "'é\\c'"), 'é\\c'],
  ['a function', (client) => client.query(SETUP.replace('TENANT', "'a'")), 'a'],
  [
    'a function that does not wait',
    (client) => void client.query(SETUP.replace('TENANT', "'a'")),
    'a',
  ],
  ['text that does not commit', `begin; ${SETUP.replace('TENANT', "'a'")}`, 'a'],
]) {
  test(`what setup made stays, whatever a borrower does: ${kind}`, async (t) => {
    const pool = poolFor(t, {}, { setup });
    const setUp = await ask(pool, SESSION);
    assert.deepEqual([setUp[2], setUp[4], setUp[7]], ['node_a', 'Europe/Oslo', tenant]);
    assert.deepEqual(setUp.slice(9), ['1', '1', '0', ['ours'], ['ours']]);
    const undo = ['rollback', 'reset all; reset role; unlisten *', 'deallocate all', 'discard all'];
    const misread = 'set client_encoding = latin1; set standard_conforming_strings = off';
    for (const mess of [MESS, CLUTTER, misread, ...undo]) {
      await send(pool, mess);
      assert.deepEqual((await ask(pool, SESSION)).slice(1), setUp.slice(1), mess);
    }
    // Text shares the reset's transaction, which a borrower's default may have made read-only.
    for (const { error } of pool.events) assert.deepEqual([kind, error.code], ['text', '25006']);
  });
}

test('custom settings that no text names hold for every loan', async (t) => {
  await admin(`create function node_enter() returns text language sql
    as $$ select set_config('app.stored', 'c', false) $$`);
  async function setup(client) {
    await client.query("select set_config('app.' || $1, 'a', false)", ['joined']);
    await client.query("select set_config(it, 'b', false) from unnest($1::text[]) it", [
      ['app.listed'],
    ]);
    await client.query('select node_enter()');
  }
  const pool = poolFor(t, {}, { setup });
  const settings =
    "select current_setting('app.' || it) from unnest('{joined,listed,stored}'::text[]) it";
  for (let loan = 0; loan < 3; loan++)
    assert.deepEqual(await ask(pool, `select array(${settings})`), [['a', 'b', 'c']]);
});

test("setup's transaction modes and time limits hold for every loan", async (t) => {
  const [version] = await admin("select current_setting('server_version_num')::int");
  const limit = version >= 170_000 ? 'transaction_timeout' : 'lock_timeout';
  const modes = 'set session characteristics as transaction isolation level serializable';
  const pool = poolFor(t, {}, { setup: `${modes}, read only; set ${limit} = '1h'` });
  const state = `select current_setting('transaction_isolation'),
    current_setting('transaction_read_only'), current_setting('${limit}')`;
  for (let loan = 0; loan < 3; loan++) {
    assert.deepEqual(await ask(pool, state), ['serializable', 'on', '1h']);
    await send(pool, 'set session characteristics as transaction isolation level read committed');
  }
});

test('with resetSession off, setup is applied once and the session is left alone', async (t) => {
  const pool = poolFor(t, {}, { resetSession: false, setup: "set app.region = 'eu'" });
  assert.deepEqual(await ask(pool, 'show app.region'), ['eu']);
  await send(pool, "set app.region = 'us'");
  assert.deepEqual(await ask(pool, 'show app.region'), ['us']);
});

test("a setup function's listeners, parsers and properties do not pile up", async (t) => {
  const heard = [];
  function setup(client) {
    client.on('notice', ({ message }) => heard.push(message));
    const parse = client.getTypeParser(23);
    client.setTypeParser(23, (text) => parse(text) + 1);
    client.rounds = (client.rounds ?? 0) + 1;
  }
  const pool = poolFor(t, {}, { setup });
  for (let loan = 0; loan < 15; loan++) assert.deepEqual(await ask(pool, 'select 1'), [2]);
  await send(pool, "do $$ begin raise notice 'once'; end $$");
  assert.deepEqual([heard, await pool.use((client) => client.rounds)], [['once'], 1]);
});

for (const resetSession of [true, false]) {
  test(`with resetSession ${resetSession}, unfinished writes are rolled back`, async (t) => {
    const pool = poolFor(t, undefined, { resetSession });
    const pid = await ask(pool, PID);
    await send(pool, 'begin; insert into node_rows values (1)');
    await assert.rejects(send(pool, 'begin; insert into node_rows values (2); select 1 / 0'));
    await send(pool, 'commit');
    assert.deepEqual(await ask(pool, PID), pid);
    await pool.use((client) => void client.query('begin; insert into node_rows values (3)'));
    await send(pool, 'commit');
    assert.deepEqual(await ask(pool, 'select count(*) from node_rows'), ['0']);
  });
}

test('a return costs one round trip, and none if opted out or unused', async (t) => {
  async function roundTrips(resetSession, body, setup) {
    const pool = poolFor(t, undefined, { resetSession, setup, validateAfterMs: null });
    let trips = 0;
    await pool.use((client) => void client.connection.on('readyForQuery', () => trips++));
    await pool.use(body);
    await pool.use(() => {});
    return trips;
  }
  const query = (client) => client.query('select 1');
  assert.equal(await roundTrips(true, query), 2);
  assert.equal(await roundTrips(true, query, "set app.region = 'eu'"), 2);
  assert.equal(await roundTrips(false, query), 1);
  assert.equal(await roundTrips(true, () => {}), 0);
});

test('a release does not wait for its reset, which frees locks with no further loan', async (t) => {
  const pool = poolFor(t);
  t.after(() => control('pass'));
  await pool.use(async (client) => {
    await client.query('select pg_advisory_lock(8)');
    await control('blackhole');
  });
  assert.equal(pool.snapshot()[0].state, 'resetting');
  assert.equal(pool.tryAcquire(), null);
  await control('pass');
  await admin('select pg_advisory_lock(8)');
});

test("the reset is not bound by the client's query_timeout", async (t) => {
  const pool = poolFor(t, { query_timeout: 1 }, { setup: 'select pg_sleep(0.05)' });
  const patient = Object.assign(new Client.Query(PID, () => {}), { query_timeout: 10_000 });
  await pool.use((client) => once(client.query(patient), 'end'));
  await pool.use(() => {});
  assert.deepEqual([pool.stats().created, pool.events], [1, []]);
});

test("pg's named statements and a client's own type parsers survive the reset", async (t) => {
  const types = { getTypeParser: () => (text) => ({ text }) };
  const pool = poolFor(t, { types });
  for (const value of ['a', 'b']) {
    const query = { name: 'echo', text: 'select $1::text as it', values: [value] };
    assert.deepEqual((await send(pool, query)).rows, [{ it: { text: value } }]);
  }
  assert.equal(pool.stats().created, 1);
});

test("a borrower that drops pg's named statements does not break them for the next", async (t) => {
  for (const resetSession of [true, false]) {
    const pool = poolFor(t, {}, { resetSession });
    const named = { name: 'one', text: 'select 1 as one' };
    await send(pool, 'discard all');
    for (const drop of ['discard all', 'deallocate all']) {
      await send(pool, named);
      await send(pool, drop);
      assert.deepEqual((await send(pool, named)).rows, [{ one: 1 }]);
    }
    assert.equal(pool.stats().created, 1);
  }
});

test('named statements stay warm', async (t) => {
  const pool = poolFor(t);
  const named = { name: 'warm', text: 'select prepare_time::text from pg_prepared_statements' };
  const { rows } = await send(pool, named);
  await send(pool, 'prepare theirs as select 1');
  assert.deepEqual((await send(pool, named)).rows, rows);
});

for (const resetSession of [true, false]) {
  test(`with resetSession ${resetSession}, a new column fails a statement at most once`, async (t) => {
    await admin(`create table node_wide_${resetSession} as select 1 a`);
    const pool = poolFor(t, {}, { resetSession });
    const all = () => send(pool, { name: 'all', text: `select * from node_wide_${resetSession}` });
    await all();
    await admin(`alter table node_wide_${resetSession} add b int`);
    await assert.rejects(all(), { code: '0A000' });
    for (let loan = 0; loan < 5; loan++) assert.deepEqual((await all()).rows, [{ a: 1, b: null }]);
  });
}

test("tenants' search paths do not share a named statement", async (t) => {
  await admin(`create schema one; create table one.items as select 1 a;
    create schema two; create table two.items as select 'x' b, 2 c`);
  const pool = poolFor(t);
  for (let loan = 0; loan < 8; loan++) {
    const [path, expected] = loan % 2 ? ['one', { a: 1 }] : ['two', { b: 'x', c: 2 }];
    const { rows } = await pool.use(async (client) => {
      await client.query(`set search_path = ${path}`);
      return client.query({ name: 'items', text: 'select * from items' });
    });
    assert.deepEqual(rows, [expected]);
  }
});

test('a change of path is seen when a statement that is already prepared makes it', async (t) => {
  await admin('create schema three; create table three.node_rows as select 3 d');
  const pool = poolFor(t);
  const enter = { name: 'enter', text: "select set_config('search_path', $1, false)" };
  const all = { name: 'all', text: 'select * from node_rows' };
  await pool.use((client) => client.query(enter, ['public']));
  await pool.use(async (client) => {
    await client.query(enter, ['three']);
    assert.deepEqual((await client.query(all)).rows, [{ d: 3 }]);
  });
  assert.deepEqual((await send(pool, all)).rows, []);
});

test('a primary that turns read-only retires its connections at the first failure', async (t) => {
  await admin('create database node_demoted');
  const database = 'node_demoted';
  const pool = poolFor(t, { database }, { minSize: 3, maxSize: 3 });
  await pool.open();
  const write = () => send(pool, 'create table written (); drop table written');
  const setReadOnly = async (value) => {
    await admin(`alter system set default_transaction_read_only = ${value}`);
    await admin('select pg_reload_conf()');
    await until(async () => (await admin('show default_transaction_read_only'))[0] === value);
  };
  try {
    await setReadOnly('on');
    // New connections reach a server that can write, as after a failover.
    await admin(
      `alter database ${database} set default_transaction_read_only = off`,
      {},
      'set default_transaction_read_only = off',
    );
    await pool.use((client) =>
      assert.rejects(client.query('create table caught ()'), { code: '25006' }),
    );
    for (let loan = 0; loan < 20; loan++) await write();
  } finally {
    await setReadOnly('off');
  }
});

test('a read-only error that was asked for retires nothing', async (t) => {
  const write = 'insert into node_rows values (1)';
  for (const [setup, text] of [
    ['set default_transaction_read_only = on', write],
    [undefined, `begin read only; ${write}`],
  ]) {
    const pool = poolFor(t, {}, { setup });
    for (let loan = 0; loan < 5; loan++) await assert.rejects(send(pool, text), { code: '25006' });
    assert.equal(pool.stats().created, 1);
  }
});

test("a user's hooks run as well as the ready-made ones, on the client itself", async (t) => {
  const [log, clients] = [[], new Set()];
  const state = "select current_setting('app.who'), (select count(*) from node_rows)";
  const hook = (name, text) => async (client) => {
    clients.add(client);
    log.push([name, ...(await row(client, text))]);
  };
  let isBroken = false;
  const pool = poolFor(
    t,
    {},
    {
      validate: hook('validate', 'select 1'),
      reset: hook('reset', state),
      destroy: hook('destroy', 'select 2'),
      isBroken: () => isBroken,
    },
  );
  await pool.open();
  log.length = 0;
  await pool.use(async (client) => {
    await client.query("set app.who = 'me'");
    await client.query('begin; insert into node_rows values (1)');
  });
  assert.deepEqual(log.at(-1), ['reset', 'me', '0']);
  await pool.use(async (client) => {
    assert.deepEqual([await row(client, state), clients.has(client)], [['', '0'], false]);
    isBroken = true;
  });
  await pool.close();
  assert.deepEqual([log.at(-1), clients.size], [['destroy', 2], 1]);
});

test("a user's validate stands in for the ping, and null turns it off", async (t) => {
  let calls = 0;
  for (const [validate, pings] of [
    [undefined, 1],
    [null, 0],
    [() => void calls++, 0],
  ]) {
    const pool = poolFor(t, {}, { validate, validateAfterMs: 0 });
    let trips = 0;
    await pool.use((client) => void client.connection.on('readyForQuery', () => trips++));
    assert.equal(await pool.use(() => trips), pings);
  }
  assert.notEqual(calls, 0);
});

test('replacing the ready-made reset gives an error, and no dirty loan', async () => {
  const ready = hooks({}, { maxSize: 1 });
  for (const reset of [() => {}, null, (...given) => void ready.reset(...given)]) {
    const pool = new millpond.Pool({ ...ready, reset });
    await send(pool, 'begin; insert into node_rows values (1)');
    await assert.rejects(send(pool, 'commit'), {
      name: 'ConfigError',
      message: /hooks\(connect, \{ reset/,
    });
    await pool.close();
  }
  assert.deepEqual(await admin('select count(*) from node_rows'), ['0']);
});

test("an idle client's error ends neither the process nor the next loan", async (t) => {
  const pool = poolFor(t, () => new Client(), { validateAfterMs: null });
  const idle = await pool.use((client) => client.connection);
  const ended = once(idle, 'end').catch(() => {});
  await control('drop');
  await ended;
  assert.deepEqual(await ask(pool, 'select 1'), [1]);
});

test('the hooks serve the singleton, from a connection string', async () => {
  millpond.configure(hooks(`postgres://postgres@127.0.0.1:${process.env.PGPORT}/postgres`));
  assert.deepEqual(await ask(millpond, 'select 1'), [1]);
  await millpond.close();
});
