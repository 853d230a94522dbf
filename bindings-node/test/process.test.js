'use strict';
// What a pool does to its process: exit, workers and memory. Each test runs programs of its own.
const assert = require('node:assert/strict');
const { test } = require('node:test');
const { runCleanly } = require('./support/fakes');

const collecting = { flags: ['--expose-gc'] };

test('a pool left open, with a loan out and a create under way, lets the process exit', async () => {
  async function program() {
    let creates = 0;
    const create = () => (creates++ ? new Promise(() => {}) : {});
    const millpond = require('millpond');
    millpond.configure({ create, destroy() {}, minSize: 2 });
    await millpond.acquire();
    millpond.replace({ create: () => ({}), destroy() {}, reset: () => new Promise(() => {}) });
    (await millpond.acquire()).release();
    await new Promise(setImmediate);
    console.log(process.getActiveResourcesInfo().includes('Timeout'));
  }
  for (let round = 0; round < 10; round++) assert.equal(await runCleanly(program), 'false');
});

test('the process lives to see each kind of wait end', async () => {
  async function program() {
    const hang = () => new Promise(() => {});
    const { Pool } = require('millpond');
    const make = (options) =>
      new Pool({ create: () => ({}), destroy: null, onEvent() {}, ...options });
    const name = (error) => error.name;
    const pool = make({ maxSize: 1 });
    await pool.acquire();
    console.log(await pool.acquire({ timeoutMs: 200 }).catch(name));
    console.log((await pool.close({ timeoutMs: 20 })).outstanding);
    console.log(await make({ create: hang }).open({ timeoutMs: 20 }).catch(name));
    console.log(await make({ reset: hang, hookTimeoutMs: 20 }).use(() => 'used'));
  }
  const lines = (await runCleanly(program)).split('\n');
  assert.deepEqual(lines, ['AcquireTimeoutError', '1', 'AcquireTimeoutError', 'used']);
});

test('workers have singletons of their own, and can be terminated at any point', async () => {
  async function program() {
    const { once } = require('node:events');
    const { Worker } = require('node:worker_threads');
    function work() {
      const millpond = require('millpond');
      let creates = 0;
      const create = () => (creates++ ? new Promise(() => {}) : 'worker');
      millpond.configure({ create, destroy() {}, maxSize: 2, traceBorrows: true });
      const borrow = () => millpond.use(() => {}).then(borrow);
      for (let caller = 0; caller < 5; caller++) borrow();
      require('node:worker_threads').parentPort.postMessage('busy');
    }
    async function startAndTerminate() {
      const worker = new Worker(`(${work})()`, { eval: true });
      await once(worker, 'message');
      await worker.terminate();
    }
    // Once before this thread has the addon, which must survive its last user's going.
    await startAndTerminate();
    const millpond = require('millpond');
    millpond.configure({ create: () => 'main', destroy() {} });
    const lease = await millpond.acquire();
    for (let round = 0; round < 12; round++) await Promise.all([1, 2, 3, 4].map(startAndTerminate));
    console.log(lease.resource, millpond.stats().acquired, millpond.stats().inUse);
  }
  assert.equal(await runCleanly(program), 'main 1 1');
});

test('pools that owe no destroy are freed, though their hooks refer to them', async () => {
  async function program() {
    const { Pool } = require('millpond');
    const { setTimeout: sleep } = require('node:timers/promises');
    const hooks = [];
    async function makeOne(closes) {
      let creates = 0;
      const create = () => {
        if (creates++ === 1) throw Object.assign(new Error('refers to it'), { pool });
        return { pool };
      };
      const destroy = closes ? () => pool : null;
      const pool = new Pool({ create, destroy, onEvent: () => pool, minSize: 2 });
      hooks.push(new WeakRef(create));
      await pool.use(() => {});
      if (closes) await pool.close();
    }
    for (let index = 0; index < 2000; index++) await makeOne(index % 2);
    const left = () => hooks.filter((hook) => hook.deref()).length;
    for (let tries = 0; tries < 100 && left() > 0; tries++) await sleep(10).then(() => gc());
    console.log(left());
  }
  assert.equal(await runCleanly(program, collecting), '0');
});

test('a lease keeps its pool working, and old errors are let go', async () => {
  async function program() {
    const { Pool } = require('millpond');
    const { setTimeout: sleep } = require('node:timers/promises');
    const errors = [];
    const reset = () => {
      errors.push(new WeakRef(new Error('dirty')));
      throw errors.at(-1).deref();
    };
    const pool = new Pool({ create: () => ({}), destroy: null, reset, onEvent() {} });
    for (let loan = 0; loan < 100; loan++) await pool.use(() => {});
    const lease = await new Pool({
      create: () => 'kept',
      destroy: (it) => console.log(it),
    }).acquire();
    for (let round = 0; round < 3; round++) await sleep(5).then(() => gc());
    lease.discard();
    console.log(errors.filter((error) => error.deref()).length, pool.stats().destroyed);
  }
  assert.equal(await runCleanly(program, collecting), 'kept\n0 100');
});

test('a pool that only its waiters know of is not collected under them', async () => {
  async function program() {
    const { Pool } = require('millpond');
    const hang = () => new Promise(() => {});
    const make = (options) => new Pool({ destroy: null, onEvent() {}, ...options });
    const waits = [
      make({ create: hang, acquireTimeoutMs: 200 }).acquire(),
      make({ create: () => ({}), reset: hang, hookTimeoutMs: 200 }).use(() => 'used'),
    ];
    setInterval(globalThis.gc, 10).unref();
    const outcomes = await Promise.allSettled(waits);
    console.log(outcomes.map(({ value, reason }) => value ?? reason.name).join());
  }
  assert.equal(await runCleanly(program, collecting), 'AcquireTimeoutError,used');
});
