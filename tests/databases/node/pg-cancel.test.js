'use strict';
// A client that is destroyed in mid-query takes the query with it, by whatever way it reached the server.
const assert = require('node:assert/strict');
const { execFile, execFileSync } = require('node:child_process');
const { once } = require('node:events');
const fs = require('node:fs');
const net = require('node:net');
const os = require('node:os');
const path = require('node:path');
const { test } = require('node:test');
const tls = require('node:tls');
const { promisify } = require('node:util');
const { Client } = require('pg');
const { ROOT } = require('../../../bindings-node/test/support/fakes');
const { admin, connected, DIRECT, poolFor, row, sessions, until } = require('./clients');
const { control } = require('./server');

const ignore = () => {};

function forward(socket) {
  const server = net.connect(DIRECT.port, '127.0.0.1').on('error', ignore);
  socket.on('error', ignore).pipe(server).pipe(socket);
  return server;
}

/** Listens until the test ends, and returns the port, if the address has one. */
async function front(t, address, onSocket) {
  const server = net.createServer({ allowHalfOpen: true }, onSocket).listen(address);
  t.after(() => server.close());
  await once(server, 'listening');
  return server.address().port;
}
const LOOPBACK = { host: '127.0.0.1', port: 0 };

function scratch(t) {
  const folder = fs.mkdtempSync(path.join(os.tmpdir(), 'millpond-'));
  t.after(() => fs.rmSync(folder, { recursive: true }));
  return folder;
}

async function assertCancels(t, config, beforeQuery = ignore) {
  let seenByDestroy;
  const destroy = async (client) => (seenByDestroy = await row(client, 'select 1'));
  const pool = poolFor(t, { ...config, application_name: 'cancelled' }, { destroy });
  const lease = await pool.acquire();
  beforeQuery();
  const cancelled = assert.rejects(lease.resource.query('select pg_sleep(60)'), { code: '57014' });
  lease.discard();
  await pool.close();
  await cancelled;
  assert.deepEqual([await sessions('cancelled'), seenByDestroy, pool.events], [0, [1], []]);
}

for (const limit of ['query_timeout', 'a signal']) {
  test(`queries given up by ${limit} never commit, and the server sees only the cap`, async (t) => {
    const [locker, watcher] = [await connected(t), await connected(t)];
    await admin('drop table if exists node_cap; create table node_cap as select 0 n');
    await locker.query('begin; update node_cap set n = 0');
    const config = { application_name: 'capped', query_timeout: limit === 'a signal' ? 0 : 50 };
    const pool = poolFor(t, config, { maxSize: 3 });
    async function update(client) {
      const updating = client.query('update node_cap set n = n + 1');
      if (config.query_timeout) return updating;
      const signal = AbortSignal.timeout(50);
      await once(signal, 'abort');
      throw signal.reason;
    }
    const count = "select count(*)::int from pg_stat_activity where application_name = 'capped'";
    const calls = Array.from({ length: 15 }, () => assert.rejects(pool.use(update), /timeout/));
    const counts = [];
    await until(
      async () => counts.push(...(await row(watcher, count))) && pool.stats().destroyed === 15,
    );
    await Promise.all(calls);
    await locker.query('rollback');
    assert.deepEqual([Math.max(...counts), await admin('table node_cap for update')], [3, [0]]);
  });
}

test('a cancel that overtakes its query is repeated', async (t) => {
  const links = [];
  const port = await front(t, LOOPBACK, (socket) => {
    links.push(forward(socket));
    if (links.length === 2) links[1].on('end', () => links[0].uncork());
  });
  await assertCancels(t, { port }, () => links[0].cork());
  assert.ok(links.length > 2);
});

test('a cancel finds a Unix socket', async (t) => {
  const host = scratch(t);
  await front(t, path.join(host, '.s.PGSQL.5432'), forward);
  await assertCancels(t, { host, port: 5432 });
});

test("a cancel takes the way of the config's own stream", async (t) => {
  class Tunnel extends net.Socket {
    connect() {
      return super.connect(DIRECT.port, '127.0.0.1');
    }
  }
  const stream = () => new Tunnel();
  const takesFunction = new Client({ stream }).connection.stream !== stream;
  // The oldest versions of pg take only the stream itself.
  await assertCancels(t, takesFunction ? { host: scratch(t), stream } : { stream: stream() });
});

test("a cancel uses TLS, with the client's own certificate, when the client does", async (t) => {
  const cwd = scratch(t);
  const request = 'req -x509 -newkey ed25519 -nodes -keyout key -out cert -subj /CN=test';
  execFileSync(
    'openssl',
    [...request.split(' '), '-addext', 'subjectAltName=IP:127.0.0.1,DNS:localhost'],
    { cwd, stdio: 'pipe' },
  );
  const [key, cert] = ['key', 'cert'].map((name) => fs.readFileSync(path.join(cwd, name), 'utf8'));
  const ssl = { key, cert, ca: cert };
  const secured = tls.createServer({ ...ssl, requestCert: true }, forward);
  const port = await front(t, LOOPBACK, (socket) =>
    socket.once('data', () => {
      socket.write('S');
      secured.emit('connection', socket);
    }),
  );
  await assertCancels(t, { port, ssl });
});

test('a cancel that cannot get through holds its slot only until hookTimeoutMs', async (t) => {
  const pool = poolFor(t, {}, { hookTimeoutMs: 1000 });
  const lease = await pool.acquire();
  await control('blackhole');
  t.after(() => control('drop', 'pass'));
  const failed = assert.rejects(lease.resource.query('select 1'), /terminated/);
  lease.discard();
  await failed;
  assert.equal((await pool.close()).outstanding, 0);
  assert.equal(pool.events[0].hook, 'destroy');
});

test('with no file descriptor free, a reset that hangs still ends at hookTimeoutMs', async () => {
  async function program() {
    const reset = (client) => client.query('select pg_sleep(20)');
    const onEvent = ({ kind, hook, reason }) => kind === 'create' || console.log(hook ?? reason);
    const pool = require('millpond/pg').pool({}, { hookTimeoutMs: 1000, reset, onEvent });
    await pool.use(() => {
      require('node:assert').throws(() => {
        for (;;) require('node:fs').openSync(process.execPath);
      }, /EMFILE/);
    });
    console.log((await pool.close({ timeoutMs: 10_000 })).outstanding);
  }
  const command = ['-c', 'ulimit -n 128 && exec "$0" -e "$1"', process.execPath, `(${program})()`];
  const { stdout } = await promisify(execFile)('sh', command, { cwd: ROOT });
  assert.deepEqual(stdout.trim().split('\n'), ['reset', 'hook_timeout', '0']);
});
