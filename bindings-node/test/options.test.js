'use strict';
const assert = require('node:assert/strict');
const { test } = require('node:test');
const { ConfigError, Pool, PoolError } = require('millpond');
const { poolFor } = require('./support/fakes');

const hooks = { create: () => assert.fail('created'), destroy: null };
const refusal = (message) => ({ name: 'ConfigError', code: 'ERR_MILLPOND_CONFIG', message });

for (const [options, message] of [
  [{ maxSize: '10' }, /maxSize .* got "10"/],
  [{ maxSize: true }, /maxSize .* got true/],
  [{ maxSize: 0 }, /maxSize .* got 0/],
  [{ maxSize: -1 }, /maxSize .* got -1/],
  [{ maxSize: 1.5 }, /maxSize .* got 1.5/],
  [{ maxSize: NaN }, /maxSize .* got NaN/],
  [{ maxSize: Infinity }, /maxSize .* got Infinity/],
  [{ maxSize: null }, /maxSize .* got null/],
  [{ maxSize: 10n }, /maxSize .* got 10n/],
  [{ minSize: 5, maxSize: 2 }, /minSize .* maxSize, which is 2; got 5/],
  [{ maxSzie: 5 }, /"maxSzie"; did you mean maxSize/],
  [{ acquireTimeout: 5 }, /did you mean acquireTimeoutMs/],
  [{ destroy: undefined, destory() {} }, /"destory"; did you mean destroy/],
  [{ idleTimeoutMs: Symbol('soon') }, /idleTimeoutMs .* got Symbol\(soon\)/],
  [{ create: undefined }, /create is required/],
  [{ create: null }, /create must be a function/],
  [{ destroy: undefined }, /destroy is required/],
  [{ validate: false }, /validate must be a function or null; got false/],
  [{ isBroken: async () => false }, /isBroken must answer at once/],
  [{ traceBorrows: 1 }, /traceBorrows must be true or false; got 1/],
]) {
  test(`refuses ${message.source}`, () => {
    assert.throws(() => new Pool({ ...hooks, ...options }), refusal(message));
  });
}

test('errors are named from the first line of their stack', () => {
  assert.throws(
    () => new Pool(),
    (error) => error instanceof PoolError && error.stack.startsWith('ConfigError: the options'),
  );
});

test('an undefined option is one that is not given, and hooks keep their this', async () => {
  class Factory {
    #made = 0;
    maxSize = undefined;
    create() {
      return ++this.#made;
    }
    destroy() {}
  }
  const pool = new Pool(new Factory());
  assert.deepEqual([await pool.use((it) => it), pool.stats().maxSize], [1, 10]);
});

test("a call's options are checked even when a resource is ready", async (t) => {
  const { pool } = poolFor(t);
  await pool.use(() => {});
  for (const [options, message] of [
    [{ timeoutMs: -1 }, /timeoutMs .* got -1/],
    [{ timeoutMs: NaN }, /timeoutMs .* got NaN/],
    [{ timeoutMs: '5' }, /timeoutMs .* got "5"/],
    [{ timeout: 5 }, /did you mean timeoutMs/],
    [{ priority: 0.5 }, /priority .* got 0.5/],
    [{ priority: null }, /priority .* got null/],
    [{ signal: new AbortController() }, /signal must be an AbortSignal/],
    [new AbortController().signal, /an object such as/],
    [5, /an object such as/],
  ]) {
    await assert.rejects(pool.acquire(options), refusal(message));
    await assert.rejects(pool.use(assert.fail, options), refusal(message));
  }
  await assert.rejects(pool.close({ timeoutMs: -1 }), ConfigError);
  assert.deepEqual([pool.closed, pool.stats().idle], [false, 1]);
});

test('a wait longer than a Node timer can be does not end at once', async (t) => {
  const never = { idleTimeoutMs: null, maxLifetimeMs: null, warnLeakAfterMs: null };
  const { pool } = poolFor(t, { maxSize: 1, createTimeoutMs: null, ...never });
  const warnings = t.mock.method(process, 'emitWarning');
  const held = await pool.acquire({ timeoutMs: null });
  const waits = [2 ** 31, null, Infinity].map((timeoutMs) => pool.use(() => {}, { timeoutMs }));
  setTimeout(() => held.release(), 20);
  await Promise.all(waits);
  assert.equal(warnings.mock.callCount(), 0);
});

test('resize takes a number or the sizes by name', async (t) => {
  const { pool } = poolFor(t);
  pool.resize(4);
  pool.resize({ minSize: 2 });
  assert.throws(() => pool.resize(1), refusal(/minSize/));
  assert.throws(() => pool.resize('3'), refusal(/maxSize .* got "3"/));
  assert.throws(() => pool.resize(), refusal(/maxSize .* got undefined/));
  assert.throws(() => pool.resize({ max: 3 }), refusal(/did you mean maxSize/));
  const { minSize, maxSize, creating } = pool.stats();
  assert.deepEqual([minSize, maxSize, creating], [2, 4, 2]);
});

test('an observer that could hear nothing is refused', (t) => {
  const { pool } = poolFor(t);
  for (const observer of [undefined, null, () => {}, { onaquire() {} }, { onEvent: true }]) {
    assert.throws(() => pool.observe(observer), { name: 'ConfigError', message: /onAcquire/ });
  }
});
