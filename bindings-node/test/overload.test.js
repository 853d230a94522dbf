'use strict';
// Callers arrive three times as fast as they can be served. In arrival order almost none would be in time.
const assert = require('node:assert/strict');
const { test } = require('node:test');
const { poolFor, sleep } = require('./support/fakes');

const [SIZE, WORK_MS, PATIENCE_MS] = [4, 40, 400];
const [SETTLING_ROUNDS, ROUNDS] = [25, 50];

const requests = {
  signals(pool) {
    const signal = AbortSignal.timeout(PATIENCE_MS);
    return pool.use(() => sleep(WORK_MS, null, { signal }), { signal });
  },
  timeouts: (pool) => pool.use(() => sleep(WORK_MS), { timeoutMs: PATIENCE_MS }),
};

for (const [title, request] of Object.entries(requests)) {
  test(`under overload, callers who give up by ${title} are answered in time`, async (t) => {
    const { pool, made, events } = poolFor(t, { maxSize: SIZE, traceBorrows: false });
    async function isInTime() {
      const began = performance.now();
      const [{ status }] = await Promise.allSettled([request(pool)]);
      return status === 'fulfilled' && performance.now() - began < PATIENCE_MS;
    }
    // A round lasts as long as a loan, so a slow machine slows the arrivals with the work.
    const answers = [];
    for (let round = -SETTLING_ROUNDS; round < ROUNDS; round++) {
      for (let step = 0; step < SIZE; step++) {
        const arrivals = [isInTime(), isInTime(), isInTime()];
        if (round >= 0) answers.push(...arrivals);
        await sleep(WORK_MS / SIZE);
      }
    }
    const inTime = (await Promise.all(answers)).filter(Boolean).length;
    assert.ok(inTime > (SIZE * ROUNDS) / 2, `${inTime} in time`);
    assert.ok(made.length < 100, `${made.length} creates`);
    assert.ok(events.some(({ kind }) => kind === 'overload'));
  });
}
