'use strict';
const assert = require('node:assert/strict');
const { test } = require('node:test');
const { poolFor, sleep, until } = require('./support/fakes');

const many = (length, make) => Promise.all(Array.from({ length }, (_, index) => make(index)));

test('the cap holds among short timeouts, slow hooks and discards', async (t) => {
  let [live, peak] = [0, 0];
  const create = () => ((peak = Math.max(peak, ++live)), sleep(100, {}));
  const { pool } = poolFor(t, { maxSize: 5, create, destroy: () => sleep(100).then(() => live--) });
  await many(100, async (index) => {
    await sleep(index * 4);
    const [{ value }] = await Promise.allSettled([pool.acquire({ timeoutMs: 10 })]);
    value?.discard();
  });
  await many(5, () => pool.use(() => sleep(1)));
  assert.ok(peak > 1 && peak <= 5, `${peak}`);
});

test('a pool makes no more than its callers need', async (t) => {
  let creates = 0;
  const { pool } = poolFor(t, { maxSize: 100, create: () => sleep(50, { id: ++creates }) });
  await many(8, async () => {
    for (let loan = 0; loan < 50; loan++) await pool.use(() => sleep(1));
  });
  assert.ok(creates <= 8, `${creates}`);
});

test('a resource that aged while the event loop was frozen is not lent', async (t) => {
  const { pool } = poolFor(t, { idleTimeoutMs: 50 });
  await pool.use(() => {});
  Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 100);
  assert.equal(await pool.use(({ id }) => id), 2);
});

test('a trickle of loans lets the pool shrink', async (t) => {
  const { pool } = poolFor(t, { idleTimeoutMs: 200 });
  for (const lease of await many(10, () => pool.acquire())) lease.release();
  await until(async () => {
    await pool.use(() => {});
    return pool.stats().size <= 2;
  });
});

test('100,000 waiters are served in order', async (t) => {
  const { pool } = poolFor(t, { maxSize: 1 });
  let next = 0;
  await many(100_000, (index) => pool.use(() => assert.equal(index, next++)));
  assert.equal(pool.stats().acquired, 100_000);
});
