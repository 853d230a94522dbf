'use strict';
const assert = require('node:assert/strict');
const { test } = require('node:test');
const { gate, poolFor, sleep, until } = require('./support/fakes');

for (const hook of ['create', 'validate', 'reset']) {
  test(`${hook} is not charged for a blocked event loop`, async (t) => {
    const unblocked = gate();
    let began = 0;
    async function healthy() {
      began++;
      await unblocked.opened;
      await sleep(50);
      return {};
    }
    const limits = { maxSize: 4, hookTimeoutMs: 1000, createTimeoutMs: 1000, validateAfterMs: 0 };
    const { pool, events } = poolFor(t, { [hook]: healthy, destroy() {}, ...limits });
    const users = Array.from({ length: 4 }, () => pool.use(() => sleep(10)));
    await until(() => began === 4);
    Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 1300);
    unblocked.open();
    await Promise.all(users);
    assert.deepEqual(
      events.map(({ kind }) => kind),
      Array(4).fill('create'),
    );
  });
}
