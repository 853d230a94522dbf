'use strict';
// A reset that ends after its release has: PENDING and finishReset.
const assert = require('node:assert/strict');
const { AsyncLocalStorage } = require('node:async_hooks');
const { once } = require('node:events');
const { test } = require('node:test');
const { PENDING } = require('millpond');
const { gate, poolFor, until } = require('./support/fakes');

const id = (resource) => resource.id;
const failures = (events) => events.filter(({ kind }) => kind === 'hook_failure');

for (const [how, reset] of [
  ['returns', () => PENDING],
  ['resolves to', async () => PENDING],
]) {
  test(`when reset ${how} PENDING, use is over and the next loan waits for finishReset`, async (t) => {
    const reply = gate();
    const { pool } = poolFor(t, { maxSize: 1, reset, finishReset: () => reply.opened });
    await pool.use(id);
    assert.equal(pool.snapshot()[0].state, 'resetting');
    assert.equal(pool.tryAcquire(), null);
    const next = pool.use(id);
    assert.equal(pool.stats().waiting, 1);
    reply.open();
    assert.equal(await next, 1);
  });
}

test('a caller that finds only unfinished resets gets a spare', async (t) => {
  const reply = gate();
  const { pool } = poolFor(t, { reset: () => PENDING, finishReset: () => reply.opened });
  assert.deepEqual([await pool.use(id), await pool.use(id)], [1, 2]);
  reply.open();
});

test('finishReset runs only after PENDING, and in no async context', async (t) => {
  const storage = new AsyncLocalStorage();
  const [answers, seen] = [[undefined, PENDING, true], []];
  const finishReset = (resource) => void seen.push([resource.id, storage.getStore()]);
  const { pool } = poolFor(t, { reset: () => answers.shift(), finishReset });
  while (answers.length > 0) await storage.run('request', () => pool.use(id));
  assert.deepEqual(seen, [[1, undefined]]);
});

for (const [how, finishReset, says] of [
  ['throws', () => assert.fail('bad reply'), /bad reply/],
  ['rejects', async () => assert.fail('bad reply'), /bad reply/],
  ['returns false', () => false, /reset/],
  ['hangs', (_, { signal }) => once(signal, 'abort'), /reset/],
  ['returns PENDING', () => PENDING, /only reset may return PENDING/],
  ['is missing', undefined, /only with a finishReset/],
]) {
  test(`when finishReset ${how}, the resource is replaced`, async (t) => {
    const options = { maxSize: 1, hookTimeoutMs: 50, reset: () => PENDING, finishReset };
    const { pool, destroyed, events } = poolFor(t, options);
    assert.deepEqual([await pool.use(id), await pool.use(id)], [1, 2]);
    await until(() => destroyed.includes(1));
    assert.equal(failures(events)[0].hook, 'reset');
    assert.match(failures(events)[0].message, says);
  });
}

test('close waits for finishReset, and then destroys', async (t) => {
  const reply = gate();
  const { pool, destroyed } = poolFor(t, { reset: () => PENDING, finishReset: () => reply.opened });
  await pool.use(id);
  assert.equal((await pool.close({ timeoutMs: 0 })).outstanding, 1);
  assert.deepEqual(destroyed, []);
  reply.open();
  await pool.close();
  assert.deepEqual(destroyed, [1]);
});
