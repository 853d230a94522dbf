'use strict';
const assert = require('node:assert/strict');
const { once } = require('node:events');
const { before, test } = require('node:test');
const millpond = require('millpond');
const { hooks, pool: pgPool } = require('millpond/pg');
const { Client } = require('pg');
const { control, startBouncer } = require('./server');

const originalQuery = Client.prototype.query;
const row = async (client, text) => (await client.query({ text, rowMode: 'array' })).rows[0];
const ask = (pool, text) => pool.use((client) => row(client, text));
const send = (pool, text) => pool.use((client) => client.query(text));
const PID = 'select pg_backend_pid()';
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

function poolFor(t, connect, options) {
  const pool = pgPool(connect, { maxSize: 1, ...options });
  t.after(async () => assert.equal((await pool.close()).outstanding, 0));
  return pool;
}

const settingUp = (...queries) =>
  async function connect() {
    const client = new Client();
    await client.connect();
    for (const query of queries) await client.query(...[query].flat());
    return client;
  };

before(async () => {
  const client = await settingUp(
    'create role node_a; create role node_b; create table node_rows (n int)',
  )();
  await client.end();
});

test("a borrower's session state does not reach the next", async (t) => {
  const pool = poolFor(t);
  const fresh = await ask(pool, SESSION);
  for (const mess of ['set role node_a', `${CLUTTER}; ${MESS}`, 'set statement_timeout = 500']) {
    await send(pool, mess);
    assert.deepEqual(await ask(pool, SESSION), fresh);
  }
});

test('what connect set up stays, whatever a borrower does', async (t) => {
  const connect = settingUp(
    `set search_path = "it's", public; set time zone 'Europe/Oslo'; listen ours`,
    ['select set_config($1, $2, false)', ['App.Tenant', "a'b\\c"]],
    'prepare ours as select 2; set role node_a',
  );
  const pool = poolFor(t, connect);
  const setUp = await ask(pool, SESSION);
  assert.deepEqual([setUp[2], setUp[4], setUp[7]], ['node_a', 'Europe/Oslo', "a'b\\c"]);
  for (const mess of [MESS, 'reset all; reset role; unlisten *']) {
    await send(pool, mess);
    assert.deepEqual(await ask(pool, SESSION), setUp);
  }
  assert.equal(Client.prototype.query, originalQuery);
});

test('a session whose set-up cannot be restored is replaced', async (t) => {
  const connect = settingUp('create temp table ours (); prepare ours as select 1', {
    text: 'select pg_advisory_lock_shared(1)',
  });
  const pool = poolFor(t, connect, { onEvent() {} });
  const [first, ...setUp] = await ask(pool, SESSION);
  let pid = first;
  assert.deepEqual(await ask(pool, PID), [pid]);
  for (const mess of [...CLUTTER.split(';'), 'deallocate all']) {
    await send(pool, mess);
    const [next, ...state] = await ask(pool, SESSION);
    assert.notEqual(next, pid);
    assert.deepEqual(state, setUp);
    pid = next;
  }
});

test('connect may use another copy of pg', async (t) => {
  delete require.cache[require.resolve('pg/lib/client')];
  const OtherClient = require('pg/lib/client');
  assert.notEqual(OtherClient, Client);
  const pool = poolFor(t, async () => {
    const client = new OtherClient();
    await client.connect();
    await client.query("set app.tenant = 'ours'");
    return client;
  });
  await send(pool, 'select 1');
  assert.deepEqual(await ask(pool, 'show app.tenant'), ['ours']);
});

test('keepSettings names a custom setting that connect sets out of sight', async (t) => {
  const connect = settingUp("select set_config('app' || '.tenant', 'hidden', false)");
  const pool = poolFor(t, connect, { keepSettings: ['app.tenant'] });
  await send(pool, 'select 1');
  assert.deepEqual(await ask(pool, 'show app.tenant'), ['hidden']);
});

test("behind PgBouncer, another client's leftovers are not taken for connect's", async (t) => {
  const port = await startBouncer(t);
  const other = pgPool({ port }, { resetSession: false });
  await send(other, 'set search_path = leftover; set role node_a');
  await other.close();
  async function connect() {
    const client = new Client({ port });
    await client.connect();
    await client.query("set time zone 'Europe/Oslo'");
    return client;
  }
  const pool = pgPool(connect);
  const [, , user, path, zone] = await ask(pool, SESSION).finally(() => pool.close());
  assert.deepEqual([user, path, zone], ['postgres', '"$user", public', 'Europe/Oslo']);
});

test('behind PgBouncer, many clients share a session with resetSession off', async (t) => {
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

for (const resetSession of [true, false]) {
  test(`with resetSession ${resetSession}, unfinished writes are rolled back`, async (t) => {
    const pool = poolFor(t, undefined, { resetSession });
    const pid = await ask(pool, PID);
    await send(pool, 'begin; insert into node_rows values (1)');
    await assert.rejects(send(pool, 'begin; insert into node_rows values (2); select 1 / 0'));
    await pool.use((client) => void client.query('begin; insert into node_rows values (3)'));
    await send(pool, 'commit');
    assert.deepEqual(await ask(pool, 'select count(*) from node_rows'), ['0']);
    assert.deepEqual(await ask(pool, PID), pid);
  });
}

test('a return costs one round trip, and none if opted out or unused', async (t) => {
  async function roundTrips(resetSession, body) {
    const pool = poolFor(t, undefined, { resetSession, validateAfterMs: null });
    let trips = 0;
    await pool.use((client) => void client.connection.on('readyForQuery', () => trips++));
    await pool.use(body);
    return trips;
  }
  const query = (client) => client.query('select 1');
  assert.equal(await roundTrips(true, query), 2);
  assert.equal(await roundTrips(false, query), 1);
  assert.equal(await roundTrips(true, () => {}), 0);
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

test("an idle client's error ends neither the process nor the next loan", async (t) => {
  const pool = poolFor(t, () => new Client(), { validateAfterMs: null });
  const idle = await pool.use((client) => client);
  const ended = once(idle.connection, 'end').catch(() => {});
  await control('drop');
  await ended;
  assert.deepEqual(await ask(pool, 'select 1'), [1]);
});

test('a client that its borrower ended, or left in a long query, is replaced', async (t) => {
  const pool = poolFor(t, undefined, { hookTimeoutMs: 1000, onEvent() {} });
  await pool.use((client) => void client.end());
  await pool.use((client) => void client.query('select pg_sleep(20)').catch(() => {}));
  assert.deepEqual(await ask(pool, 'select 1'), [1]);
  assert.equal(pool.stats().created, 3);
});

test('mistakes in connect are the cause of the failure', async (t) => {
  for (const [connect, says] of [
    [settingUp('begin'), /left a transaction open/],
    [() => ({}), /must return a pg.Client/],
    [{ database: 'missing' }, /database "missing" does not exist/],
  ]) {
    const pool = poolFor(t, connect, { breakerThreshold: 1, onEvent() {} });
    await assert.rejects(pool.open(), (error) => says.test(error.cause.message));
  }
});

test('the hooks serve the singleton, from a connection string', async () => {
  millpond.configure(hooks(`postgres://postgres@127.0.0.1:${process.env.PGPORT}/postgres`));
  assert.deepEqual(await ask(millpond, 'select 1'), [1]);
  await millpond.close();
});

test('what pg would ignore, or mistake for an empty config, is refused', () => {
  for (const connect of [
    new URL('postgres://app@127.0.0.1/app'),
    Promise.resolve(),
    new Client(),
  ]) {
    assert.throws(() => hooks(connect), { name: 'ConfigError', message: /connection string/ });
  }
  for (const name of ['onConnect', 'idleTimeoutMillis', 'maxUses', 'acquireTimeoutMs', 'reset']) {
    assert.throws(() => hooks({ [name]: 1 }), { name: 'ConfigError', message: RegExp(name) });
  }
  assert.ok(hooks({ connectionTimeoutMillis: 1, keepAliveInitialDelayMillis: 1, ssl: false }));
});

test("a past borrower does not hear the next one's messages, while connect's listeners do", async (t) => {
  const heard = [];
  const listen = (who, client) =>
    client
      .on('notice', ({ message }) => heard.push(`${who} ${message}`))
      .once('notification', ({ payload }) => heard.push(`${who} ${payload}`));
  const pool = poolFor(t, () => listen('connect', new Client()));
  await pool.use((client) => void listen('borrower', client));
  await send(pool, "do $$ begin raise notice 'one'; end $$; listen news; notify news, 'two'");
  assert.deepEqual(heard, ['connect one', 'connect two']);
});

test("a borrower that drops pg's named statements does not break them for the next", async (t) => {
  const pool = poolFor(t);
  const named = { name: 'one', text: 'select 1 as one' };
  await send(pool, 'discard all');
  for (const drop of ['discard all', 'deallocate all']) {
    await send(pool, named);
    await send(pool, drop);
    assert.deepEqual((await send(pool, named)).rows, [{ one: 1 }]);
  }
  assert.equal(pool.stats().created, 3);
});
