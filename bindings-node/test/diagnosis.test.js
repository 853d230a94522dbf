'use strict';
const assert = require('node:assert/strict');
const { test } = require('node:test');
const { inspect } = require('node:util');
const { gate, poolFor, run, sleep, until } = require('./support/fakes');

const ITSELF = /the caller itself holds one/;
const here = () => `${__filename}:${/:(\d+):\d+\)?$/.exec(new Error().stack.split('\n')[2])[1]}`;
const timeOut = (pool) =>
  pool.acquire({ timeoutMs: 5 }).then(assert.fail, (error) => error.message);

test('with traceBorrows, a timeout names the site, and says that the caller is the holder', async (t) => {
  const { pool } = poolFor(t, { name: 'db', maxSize: 1, traceBorrows: true });
  const [site, lease] = [here(), await pool.acquire()];
  await sleep(5);
  const message = await timeOut(pool);
  assert.match(message, /^pool "db": .*1 of 1 in use, 1 waiting.*oldest loan [\d.]+ m?s/);
  assert.ok(message.includes(site), message);
  assert.match(message, ITSELF);
  lease.release();
  assert.match(await pool.use(() => sleep(1).then(() => timeOut(pool))), ITSELF);
});

test('a caller is not taken for a holder that it merely started', async (t) => {
  const { pool } = poolFor(t, { maxSize: 1, traceBorrows: true });
  (await pool.acquire()).release();
  const { opened, open } = gate();
  const holder = pool.acquire().then((lease) => opened.then(() => lease.release()));
  assert.doesNotMatch(await timeOut(pool), ITSELF);
  assert.doesNotMatch(await timeOut(pool), ITSELF);
  open();
  await holder;
});

test('a call straight from the body of use is known with no tracing', async (t) => {
  const { pool } = poolFor(t, { maxSize: 1 });
  assert.match(await pool.use(() => timeOut(pool)), ITSELF);
});

for (const traceBorrows of [undefined, false]) {
  test(`a timeout ${traceBorrows === false ? 'leaves sites off if told to' : 'turns sites on'}`, async (t) => {
    const { pool } = poolFor(t, { maxSize: 1, traceBorrows });
    const holderSite = () => pool.snapshot()[0].holder.site;
    const first = await pool.acquire();
    await timeOut(pool);
    assert.equal(holderSite(), null);
    first.release();
    const expect = (site) => assert.equal(holderSite(), traceBorrows === false ? null : site);
    const [site, lease] = [here(), pool.tryAcquire()];
    expect(site);
    lease.release();
    await pool.use(expect.bind(null, here()));
  });
}

test("a timeout's stack shows who was waiting", async (t) => {
  const { pool } = poolFor(t, { maxSize: 1 });
  const lease = await pool.acquire();
  async function handleRequest(options) {
    await pool.use(assert.fail, { timeoutMs: 1, ...options });
  }
  for (const options of [{}, { signal: new AbortController().signal }]) {
    await assert.rejects(handleRequest(options), { stack: /at async handleRequest/ });
  }
  lease.release();
});

test('events carry their details', async (t) => {
  const error = new Error('boom');
  const options = { name: 'db', warnLeakAfterMs: 20, traceBorrows: true };
  const { pool, events } = poolFor(t, { ...options, reset: () => Promise.reject(error) });
  const [site, lease] = [here(), await pool.acquire()];
  await until(() => events.length === 2);
  lease.release();
  await until(() => events.length === 4);
  const [create, leak, failure, destroy] = events;
  assert.ok(events.every((event) => event.pool === 'db' && event.message.startsWith('pool "db"')));
  assert.deepEqual([create.kind, typeof create.durationMs], ['create', 'number']);
  assert.deepEqual([leak.kind, leak.holder.site], ['leak', site]);
  assert.deepEqual([failure.kind, failure.hook, failure.error], ['hook_failure', 'reset', error]);
  assert.deepEqual([destroy.kind, destroy.reason], ['destroy', 'reset_failed']);
});

test('stats, snapshot and inspect describe the pool', async (t) => {
  const { pool } = poolFor(t, { minSize: 2, maxSize: 7, maxIdle: 5 });
  await pool.open();
  const lease = await pool.acquire();
  const { waitTimeMs, createTimeMs, ...counts } = pool.stats();
  assert.ok(waitTimeMs === 0 && createTimeMs > 0);
  const zeros = { creating: 0, waiting: 0, stuck: 0, waited: 0, timeouts: 0, createFailures: 0 };
  const sizes = {
    size: 2,
    idle: 1,
    inUse: 1,
    minSize: 2,
    maxSize: 7,
    maxIdle: 5,
    acquired: 1,
    created: 2,
  };
  const calm = { breakerOpen: false, overloaded: false, servedOutOfTurn: 0 };
  assert.deepEqual(counts, { ...zeros, ...sizes, destroyed: 0, leaks: 0, ...calm });
  const [idle, lent] = pool.snapshot().sort((a, b) => a.uses - b.uses);
  assert.deepEqual([idle.state, idle.lastUseMs, idle.holder], ['idle', null, null]);
  assert.deepEqual([lent.state, lent.uses, lent.holder.heldForMs >= 0], ['in_use', 1, true]);
  assert.match(inspect(pool), /^Pool { name: 'default', size: 2, maxSize: 7, inUse: 1/);
  assert.equal(inspect(lease), "Lease { pool: 'default' }");
  lease.release();
});

test('without onEvent, failures and leaks are process warnings', async () => {
  const { code, stderr } = await run(async () => {
    const reset = () => Promise.reject(new Error('boom'));
    const { Pool } = require('millpond');
    const pool = new Pool({ create: () => ({}), destroy: null, reset, warnLeakAfterMs: 10 });
    const alive = setInterval(() => {}, 1000);
    await pool.use(() => require('node:events').once(process, 'warning'));
    clearInterval(alive);
  });
  assert.equal(code, 0);
  assert.match(stderr, /\[MILLPOND_LEAK\] MillpondWarning: pool "default": possible leak/);
  assert.match(stderr, /\[MILLPOND_HOOK_FAILURE\] MillpondWarning: .* reset failed: boom/);
  assert.doesNotMatch(stderr, /(created|destroyed) resource/);
});
