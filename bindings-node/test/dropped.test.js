'use strict';
// Leases and pools that are dropped and collected. Each test runs a program that may call gc().
const assert = require('node:assert/strict');
const { test } = require('node:test');
const { runCleanly } = require('./support/fakes');

/** Gives `program` a maker of pools that log, and `collect`. Returns the log. */
async function logOf(program) {
  async function main(body) {
    const { Pool } = require('millpond');
    const { setTimeout: sleep } = require('node:timers/promises');
    let made = 0;
    const make = (options) =>
      new Pool({
        create: () => ++made,
        destroy: (id) => console.log(`destroy ${id}`),
        onEvent: ({ kind, message }) => kind === 'leak' && console.log(message.split(': ')[2]),
        maxSize: 1,
        ...options,
      });
    async function collect() {
      for (let round = 0; round < 5; round++) await sleep(5).then(() => gc());
      await sleep(5);
    }
    await body(make, collect);
  }
  const log = await runCleanly(`(${main})(${program})`, { flags: ['--expose-gc'] });
  return log.replaceAll(/ after .*/g, '').split('\n');
}

test('a collected lease is reported, and a waiter gets its slot but not its resource', async () => {
  const log = await logOf(async (make, collect) => {
    const pool = make();
    await pool.open();
    const drops = [
      async () => void pool.tryAcquire(),
      async () => void (await pool.acquire()),
      async () => void pool.use(() => new Promise(() => {})),
    ];
    for (const drop of drops) {
      await drop();
      await Promise.all([pool.use(console.log), collect()]);
    }
    console.log(pool.stats().leaks, (await pool.close()).outstanding);
  });
  const leak = (id) => [`resource ${id} was dropped unreleased`, `${id + 1}`].sort();
  for (const id of [1, 2, 3]) assert.deepEqual(log.splice(0, 2).sort(), leak(id));
  assert.deepEqual(log, ['destroy 4', '3 0']);
});

test('a lease that is held, released, discarded or never given is no leak', async () => {
  const log = await logOf(async (make, collect) => {
    const pool = make({ lend: (id) => (id === 1 ? JSON.parse('') : id) });
    await pool.acquire().catch(() => {});
    await (await pool.acquire()).discard();
    await pool.use(collect);
    const proxied = make({ create: () => ({ id: 'proxied' }), destroy: null });
    const [lease, proxy] = [await pool.acquire(), (await proxied.acquire()).proxy()];
    await collect();
    console.log(lease.resource, proxy.id, pool.stats().inUse, proxied.stats().inUse);
  });
  assert.deepEqual(log, ['destroy 1', 'destroy 2', '3 proxied 1 1']);
});

test('a collected pool closes, and leaves a loan to its holder', async () => {
  const log = await logOf(async (make, collect) => {
    async function borrowAndDrop() {
      const pool = make({ minSize: 2, maxSize: 2 });
      await pool.open();
      await pool.acquire().then((lease) => lease.release());
      return pool.acquire();
    }
    const lease = await borrowAndDrop();
    await collect();
    console.log(`holding ${lease.resource}`);
    await lease.release();
    await make().open();
    await collect();
  });
  const [idle, held] = log[0] === 'destroy 1' ? [1, 2] : [2, 1];
  assert.deepEqual(log, [`destroy ${idle}`, `holding ${held}`, `destroy ${held}`, 'destroy 3']);
});

test('a collected pool serves its waiters before it closes', async () => {
  const log = await logOf(async (make, collect) => {
    function queueAndDrop() {
      const pool = make();
      return [pool.acquire(), pool.acquire()];
    }
    const [first, second] = queueAndDrop();
    await collect();
    await (await first).release();
    console.log((await second).resource);
    await (await second).release();
    await collect();
  });
  assert.deepEqual(log, ['1', 'destroy 1']);
});
