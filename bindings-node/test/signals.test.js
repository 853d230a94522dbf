'use strict';
const assert = require('node:assert/strict');
const { getEventListeners } = require('node:events');
const { test } = require('node:test');
const { gate, poolFor, sleep } = require('./support/fakes');

const reason = new Error('no longer wanted');
const isReason = (error) => error === reason;

test('aborting a waiting acquire rejects it with the reason', async (t) => {
  const { pool } = poolFor(t, { maxSize: 1 });
  const held = await pool.acquire();
  const controller = new AbortController();
  const waiting = pool.acquire({ signal: controller.signal });
  controller.abort(reason);
  assert.equal(pool.stats().waiting, 0);
  await assert.rejects(waiting, isReason);
  held.release();
});

test('a signal that is already aborted starts nothing', async (t) => {
  const { pool, made } = poolFor(t, { minSize: 2 });
  const signal = AbortSignal.abort(reason);
  await assert.rejects(pool.acquire({ signal }), isReason);
  await assert.rejects(pool.use(assert.fail, { signal }), isReason);
  await assert.rejects(pool.open({ signal }), isReason);
  assert.equal(made.length, 0);
});

test('a resource passes on when its waiter is aborted before it runs', async (t) => {
  const { pool, made } = poolFor(t, { maxSize: 1 });
  const held = await pool.acquire();
  const controller = new AbortController();
  const [first, second] = [pool.acquire({ signal: controller.signal }), pool.acquire()];
  held.release();
  controller.abort(reason);
  await assert.rejects(first, isReason);
  (await second).release();
  assert.deepEqual([made.length, pool.stats().acquired], [1, 2]);
});

test('a hook can end a wait and abort it, before the waiter has heard of either', async (t) => {
  const controller = new AbortController();
  const create = () => (pool.close(), controller.abort(reason));
  const { pool } = poolFor(t, { create, destroy() {} });
  await assert.rejects(pool.acquire({ signal: controller.signal }), isReason);
  assert.equal(getEventListeners(controller.signal, 'abort').length, 0);
});

test('whenever the abort comes, the caller has a lease or the reason', async (t) => {
  const { pool } = poolFor(t, { maxSize: 1, isBroken: () => false });
  const outcomes = new Set();
  for (let steps = 0; steps < 12; steps++) {
    const held = await pool.acquire();
    const controller = new AbortController();
    const settled = Promise.allSettled([pool.acquire({ signal: controller.signal })]);
    held.release();
    for (let step = 0; step < steps; step++) await null;
    controller.abort(reason);
    const [outcome] = await settled;
    outcome.value?.release();
    outcomes.add(outcome.reason ?? 'lent');
    assert.equal(pool.stats().idle, 1);
  }
  assert.deepEqual([...outcomes], [reason, 'lent']);
});

test('an abort before the body of use keeps the resource, and one during it discards', async (t) => {
  const { pool, destroyed } = poolFor(t, { reset() {} });
  await pool.open();
  const [early, late] = [new AbortController(), new AbortController()];
  const skipped = pool.use(assert.fail, { signal: early.signal });
  early.abort(reason);
  await assert.rejects(skipped, isReason);
  async function body() {
    late.abort(reason);
    await sleep(5);
    assert.deepEqual(destroyed, []);
  }
  await pool.use(body, { signal: late.signal });
  assert.deepEqual(destroyed, [1]);
});

test('open and close can be aborted, and the pool closes all the same', async (t) => {
  const { opened, open } = gate();
  const { pool } = poolFor(t, { create: () => opened });
  await assert.rejects(pool.open({ signal: AbortSignal.timeout(5) }), { name: 'TimeoutError' });
  await assert.rejects(pool.close({ signal: AbortSignal.abort(reason) }), isReason);
  assert.equal(pool.closed, true);
  await assert.rejects(pool.close({ signal: AbortSignal.timeout(5) }), { name: 'TimeoutError' });
  open({});
});

test('many waiters share one listener, which goes with the last', async (t) => {
  const { pool } = poolFor(t, { maxSize: 1 });
  const { signal } = new AbortController();
  const all = Array.from({ length: 1000 }, () => pool.use(() => {}, { signal }));
  assert.equal(getEventListeners(signal, 'abort').length, 1);
  await Promise.all(all);
  assert.equal(getEventListeners(signal, 'abort').length, 0);
});

for (const hook of ['create', 'validate', 'reset', 'destroy']) {
  test(`the signal of ${hook} is aborted at its timeout`, async (t) => {
    const { opened, open } = gate();
    let calls = 0;
    function hang(...parameters) {
      const { signal } = parameters.at(-1);
      if (calls++ > 0) return {};
      return new Promise((_, reject) => {
        signal.addEventListener('abort', () => (open(signal.reason), reject(signal.reason)));
      });
    }
    const limits = { createTimeoutMs: 20, hookTimeoutMs: 20, validateAfterMs: 0 };
    const { pool, events } = poolFor(t, { [hook]: hang, ...limits });
    await pool.use(() => {});
    await pool.close();
    assert.equal((await opened).name, 'TimeoutError');
    assert.match(events.find((event) => event.hook === hook).message, /timed out/);
  });
}
