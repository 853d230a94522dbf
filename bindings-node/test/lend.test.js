'use strict';
// What a borrower gets and how its loan ends: lend, revoke and keepOn.
const assert = require('node:assert/strict');
const { test } = require('node:test');
const millpond = require('millpond');
const { factory, poolFor, until } = require('./support/fakes');

const lend = (resource) => ({ standsFor: resource.id });
const failure = new Error('failure');
function fail() {
  throw failure;
}

/** A pool whose hooks write down their names, and what they were given. */
function loggingPool(t, options) {
  const log = [];
  const names = ['revoke', 'reset', 'isBroken', 'destroy'];
  const hooks = names.map((name) => [name, ({ id }) => void log.push(`${name} ${id}`)]);
  return { log, ...poolFor(t, { maxSize: 1, lend, ...Object.fromEntries(hooks), ...options }) };
}

test('each way to borrow gets what lend made for that loan', async (t) => {
  const { pool } = poolFor(t, { maxSize: 1, lend });
  const first = await pool.acquire();
  assert.equal(first.resource, first.resource);
  const handles = [first.resource];
  const waiting = pool.use((handle) => handles.push(handle));
  first.release();
  await waiting;
  const last = pool.tryAcquire();
  handles.push(last.resource);
  last.release();
  assert.equal(new Set(handles).size, 3);
  for (const handle of handles) assert.deepEqual(handle, { standsFor: 1 });
});

test('revoke runs once, before the other hooks, however a loan ends', async (t) => {
  const { pool, log } = loggingPool(t);
  for (const [end, expected] of [
    ['release', ['revoke 1', 'isBroken 1', 'reset 1']],
    ['discard', ['revoke 1', 'destroy 1']],
  ]) {
    const lease = await pool.acquire();
    log.length = 0;
    await lease[end]();
    await lease[end]();
    assert.deepEqual(log, expected);
  }
});

test('a loan that is aborted before its body begins is revoked too', async (t) => {
  const controller = new AbortController();
  const { pool, log } = loggingPool(t, { lend: () => controller.abort(failure) });
  await assert.rejects(pool.use(assert.fail, { signal: controller.signal }), failure);
  assert.deepEqual(log, ['isBroken 1', 'revoke 1', 'isBroken 1', 'reset 1']);
});

test("lend's error reaches the caller, and its resource is replaced unrevoked", async (t) => {
  const failTwice = (resource) => (resource.id < 3 ? fail() : lend(resource));
  const { pool, log } = loggingPool(t, { lend: failTwice, isBroken: null });
  await assert.rejects(pool.acquire(), failure);
  await pool.open();
  assert.throws(() => pool.tryAcquire(), failure);
  assert.deepEqual(await pool.use((handle) => handle), { standsFor: 3 });
  assert.deepEqual(log, ['destroy 1', 'destroy 2', 'revoke 3', 'reset 3']);
});

test("revoke's error is reported, and its resource is replaced", async (t) => {
  const { pool, events } = poolFor(t, { maxSize: 1, lend, revoke: fail });
  for (const standsFor of [1, 2]) assert.deepEqual(await pool.use((it) => it), { standsFor });
  const { hook, error } = events.find(({ kind }) => kind === 'hook_failure');
  assert.deepEqual([hook, error], ['revoke', failure]);
});

test("a waiter that moves to the singleton's replacement goes through its lend", async () => {
  millpond.configure({ ...factory().hooks, maxSize: 1 });
  const held = await millpond.acquire();
  const waiting = millpond.use((handle) => handle);
  millpond.replace({ ...factory().hooks, lend });
  assert.deepEqual(await waiting, { standsFor: 1 });
  held.release();
  await millpond.close();
});

for (const reset of [() => {}, undefined]) {
  test(`keepOn alone judges an error, ${reset ? 'with' : 'without'} a reset`, async (t) => {
    const validated = [];
    const validate = ({ id }) => void validated.push(id);
    const keepOn = (error, resource) => error.name === 'TimeoutError' && resource.id === 1;
    const { pool, destroyed } = poolFor(t, { maxSize: 1, lend, reset, validate, keepOn });
    function timeOut() {
      validated.length = 0;
      throw new DOMException('too slow', 'TimeoutError');
    }
    await assert.rejects(pool.use(timeOut), /too slow/);
    assert.deepEqual(await pool.use(() => [validated, destroyed]), [[1], []]);
    await assert.rejects(pool.use(fail), failure);
    await until(() => destroyed.includes(1));
  });
}

test('an aborted scope discards, and keepOn is not asked', async (t) => {
  const keepOn = t.mock.fn(() => true);
  const { pool, events } = poolFor(t, { reset() {}, keepOn });
  const controller = new AbortController();
  const abortAndFail = () => (controller.abort(), fail());
  await assert.rejects(pool.use(abortAndFail, { signal: controller.signal }), failure);
  assert.equal(await pool.use(({ id }) => id), 2);
  assert.equal(events.find(({ kind }) => kind === 'destroy').reason, 'interrupted');
  assert.equal(keepOn.mock.callCount(), 0);
});

test("a keepOn that fails discards, and the body's error still reaches the caller", async (t) => {
  for (const keepOn of [() => assert.fail('no answer'), () => Promise.resolve(true)]) {
    const { pool, destroyed, events } = poolFor(t, { reset() {}, keepOn });
    await assert.rejects(pool.use(fail), failure);
    assert.deepEqual(destroyed, [1]);
    assert.match(events.find(({ hook }) => hook === 'keep_on').message, /keepOn failed/);
  }
});

test("a password in revoke's error is masked in the event's message", async (t) => {
  const revoke = () => assert.fail('lost postgres://app:hunter2@db/orders');
  const { pool, events } = poolFor(t, { lend, revoke });
  await pool.use(() => {});
  const { message } = events.find(({ hook }) => hook === 'revoke');
  assert.match(message, /revoke failed: .*postgres:\/\/app:/);
  assert.doesNotMatch(message, /hunter2/);
});

test('hooks that cannot work are refused', () => {
  for (const [options, message] of [
    [{ lend: async () => {} }, /lend must answer at once/],
    [{ lend, revoke: async () => {} }, /revoke must answer at once/],
    [{ keepOn: async () => true }, /keepOn must answer at once/],
    [{ keepOn: [TypeError] }, /keepOn must be a function/],
    [{ finishReset: true }, /finishReset must be a function/],
    [{ revoke() {} }, /needs a lend hook/],
  ]) {
    const make = () => new millpond.Pool({ ...factory().hooks, ...options });
    assert.throws(make, { name: 'ConfigError', message });
  }
});
