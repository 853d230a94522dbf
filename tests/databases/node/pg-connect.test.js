'use strict';
// How clients are made, and what is refused.
const assert = require('node:assert/strict');
const { test } = require('node:test');
const { hooks } = require('millpond/pg');
const { Client, Pool } = require('pg');
const { runCleanly } = require('../../../bindings-node/test/support/fakes');
const { peerDependencies } = require('../../../package.json');
const { admin, ask, connected, poolFor, send, sessions, until } = require('./clients');

const originalConnect = Client.prototype.connect;

async function causeOfFailure(t, connect, options) {
  const pool = poolFor(t, connect, options);
  const failure = await pool.open().then(
    () => assert.fail('it opened'),
    (error) => error,
  );
  await pool.close();
  return failure.cause;
}

test('a function may give a string, a config or a client, and is asked for each', async (t) => {
  const answers = [
    `postgres://postgres@127.0.0.1:${process.env.PGPORT}/postgres?application_name=string`,
    Promise.resolve({ application_name: 'config' }),
    new Client({ application_name: 'client' }),
  ];
  const pool = poolFor(t, () => answers.shift(), { maxUses: 1 });
  for (const name of ['string', 'config', 'client'])
    assert.deepEqual(await ask(pool, 'show application_name'), [name]);
  assert.equal(Client.prototype.connect, originalConnect);
});

test('a login that is refused for good is tried once, and a refused connection again', async (t) => {
  for (const [config, code, attempts] of [
    [{ user: 'guarded', password: 'wrong' }, '28P01', 1],
    [{ user: 'nobody' }, '28000', 1],
    [{ database: 'nowhere' }, '3D000', 1],
    [{ host: __dirname }, 'ENOENT', 5],
  ]) {
    const pool = poolFor(t, config);
    const { cause } = await pool.acquire().catch((error) => error);
    assert.deepEqual([cause.code, pool.stats().createFailures], [code, attempts]);
  }
});

test('connect may use another copy of pg', async (t) => {
  delete require.cache[require.resolve('pg/lib/client')];
  const OtherClient = require('pg/lib/client');
  assert.notEqual(OtherClient, Client);
  const pool = poolFor(t, () => new OtherClient(), { setup: "set app.tenant = 'ours'" });
  await send(pool, 'select 1');
  assert.deepEqual(await ask(pool, 'show app.tenant'), ['ours']);
});

test('a client in pipeline mode, where pg has one, is reset too', async (t) => {
  const pool = poolFor(t, { pipeline: true });
  await send(pool, "set app.tenant = 'first'");
  assert.deepEqual(await ask(pool, 'show app.tenant'), ['']);
  assert.equal(pool.stats().created, 1);
});

class SettingClient extends Client {
  async connect() {
    await super.connect();
    await this.query("set app.tenant = 'ours'");
  }
}
const named = { application_name: 'refused' };
const prepared = (prepare) => () => {
  const client = new Client(named);
  prepare(client);
  return client;
};
const connectingThen = (text) => async () => {
  await new Promise(setImmediate);
  const client = new Client(named);
  await client.connect();
  await client.query(text);
  return client;
};
const HANG_UP = 'select pg_terminate_backend(pg_backend_pid())';

for (const [mistake, says, connect, options] of [
  ['a connected client', /connected client.*setup option/, connectingThen('select 1')],
  ['a queued query', /queued a query.*setup option/, prepared((it) => it.query('set a.b = 1'))],
  [
    'a listener for connect',
    /'connect'.*setup option/,
    prepared((it) => it.on('connect', () => {})),
  ],
  ['a subclass that queries as it connects', /setup option/, () => new SettingClient(named)],
  ['nothing', /must return/, () => {}],
  ["pg's pool", /must return/, () => new Pool()],
  ["a config with a pool's option", /max is no pg.Client option/, () => ({ max: 1 })],
  ['a missing database', /database "missing" does not exist/, { database: 'missing' }],
  ['its own statement that fails', /"nobody" does not exist/, connectingThen('set role nobody')],
  ['its own client that is dropped', /terminating connection/, connectingThen(HANG_UP)],
  ['setup text that fails', /"nobody" does not exist/, named, { setup: 'set role nobody' }],
  ['a setup that throws', /no luck/, named, { setup: () => assert.fail('no luck') }],
  [
    'a setup that is dropped',
    /terminating connection/,
    named,
    { setup: (it) => it.query(HANG_UP) },
  ],
  [
    'a setup that hides its failure',
    /failed transaction/,
    named,
    { setup: (it) => it.query('begin; select 1 / 0').catch(() => {}) },
  ],
]) {
  test(`connect with ${mistake} fails with that cause, and leaves no session`, async (t) => {
    assert.match((await causeOfFailure(t, connect, options)).message, says);
    await until(async () => (await sessions('refused')) === 0);
  });
}

test('a setup that outlasts createTimeoutMs is cancelled', async (t) => {
  const options = { setup: 'select pg_sleep(60)', createTimeoutMs: 300, breakerThreshold: 1 };
  await causeOfFailure(t, { application_name: 'slow setup' }, options);
  await until(async () => (await sessions('slow setup')) === 0);
});

test('the clients that a failing function gets its tokens from are left alone', async (t) => {
  const [vault, vaults] = [new Client(), new Pool()];
  t.after(() => Promise.all([vault.end(), vaults.end()]));
  let [connecting, calls] = [undefined, 0];
  async function connect() {
    await (connecting ??= vault.connect());
    await Promise.all([
      vault.query('select 1'),
      ...Array.from({ length: ++calls }, () => vaults.query('select 1')),
    ]);
    if (calls < 3) throw new Error('no token yet');
    return {};
  }
  assert.deepEqual(await ask(poolFor(t, connect, { breakerThreshold: 10 }), 'select 1'), [1]);
  assert.equal((await vault.query('select 1')).rowCount, 1);
  assert.deepEqual([vaults.totalCount, vault.listenerCount('error') <= 1], [3, true]);
});

test('a client that connect gives twice is refused, and its first loan goes on', async (t) => {
  const client = new Client();
  const pool = poolFor(t, () => client, { maxSize: 2 });
  await pool.use(async (first) => {
    await assert.rejects(pool.acquire({ timeoutMs: 300 }), /new client on each call/);
    assert.equal((await first.query('select 1')).rowCount, 1);
  });
});

test('a server that rejects the reset gets one error, which names the way out', async (t) => {
  const limited = { database: 'node_no_reset', user: 'node_limited' };
  await admin('create database node_no_reset', {}, 'create role node_limited login');
  await admin('revoke execute on function pg_advisory_unlock_all from public', {
    database: limited.database,
  });
  const { name, message, cause } = await causeOfFailure(t, limited);
  assert.deepEqual([name, cause.code], ['ConfigError', '42501']);
  assert.match(message, /resetSession: false/);
  assert.deepEqual(await ask(poolFor(t, limited, { resetSession: false }), 'select 1'), [1]);
});

test("connecting and resetting read no user's functions or tables, and wait on no lock", async (t) => {
  await admin(`create role node_plain login; create table node_locked (n int);
    create policy own on node_locked using (n = current_setting('app.secret_name')::int);
    create function node_secret() returns text language sql
      as $$ select current_setting('data_directory') || current_setting('app.secret_name') $$`);
  const migration = await connected(t);
  await migration.query('begin; lock node_locked');
  const pool = poolFor(t, { user: 'node_plain', application_name: 'plain' }, { validate: null });
  await send(pool, 'select 1');
  await pool.use(() => {});
  const [last] = await admin("select query from pg_stat_activity where application_name = 'plain'");
  assert.doesNotMatch(last, /secret|data_directory/);
  assert.deepEqual(pool.events, []);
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

test('options that the adapter cannot honour are refused', () => {
  for (const [options, message] of [
    [{ keepSettings: ['app.tenant'] }, /keepSettings .* setup option/],
    [{ setup: ['set a.b = 1'] }, /setup must be SQL text or a function/],
    [{ setup: 'select\0' }, /NUL/],
    [{ reset: 'rollback' }, /reset must be a function/],
    [{ lend: (client) => client }, /lend is the adapter's own/],
    [{ create() {} }, /pass it as connect/],
  ]) {
    assert.throws(() => hooks({}, options), { name: 'ConfigError', message });
  }
});

test('a pg that is older than the peer dependency is refused, with that version', async () => {
  const printed = await runCleanly(() => {
    require('pg/package.json').version = '8.0.2';
    require('node:assert').throws(
      require('millpond/pg').hooks,
      (error) => !console.log(error.message),
    );
  });
  assert.ok(printed.includes(`needs pg ${peerDependencies.pg.slice(1)} or later`), printed);
});
