'use strict';
const assert = require('node:assert/strict');
const { test } = require('node:test');
const { inspect } = require('node:util');
const { PermanentError, Pool } = require('millpond');
const { createPool } = require('millpond/generic-pool');
const { factory, poolFor, until } = require('./support/fakes');

const URL = 'postgres://app:hunter2@db/orders';
const failure = new Error(`cannot reach ${URL}`);
function fail() {
  throw failure;
}

function assertMasked(text) {
  assert.match(text, /\*\*\*/);
  assert.doesNotMatch(text, /hunter2/);
}

test('a password that is passed by mistake is masked', async (t) => {
  const { pool } = poolFor(t);
  const mistakes = [
    () => new Pool(URL),
    () => new Pool({ ...factory().hooks, create: URL }),
    () => new Pool({ ...factory().hooks, maxSize: { password: 'hunter2' } }),
    () => pool.use(URL),
    () => pool.acquire(URL),
    () => pool.observe({ url: URL }),
  ];
  for (const mistake of mistakes) {
    await assert.rejects(
      async () => mistake(),
      ({ message }) => (assertMasked(message), true),
    );
  }
});

test("a password in create's error is masked, and the cause is whole", async (t) => {
  const permanent = new PermanentError(failure);
  const { pool, events } = poolFor(t, { create: () => Promise.reject(permanent) });
  const error = await pool.acquire().catch((thrown) => thrown);
  for (const { message } of [permanent, error, events[0]]) assertMasked(message);
  assert.equal(error.cause, failure);
});

test("a password in a pool's name is masked when it or a lease is printed", async (t) => {
  const { pool } = poolFor(t, { name: URL });
  const lease = await pool.acquire();
  const printed = [inspect(pool), inspect(lease)];
  await lease.release();
  printed.forEach(assertMasked);
});

test("a password in a listener's error stays out of the warning", async (t) => {
  const calls = [];
  t.mock.method(process, 'emitWarning', (warning) => calls.push(warning));
  await poolFor(t, { onEvent: ({ kind }) => kind === 'create' && fail() }).pool.open();
  assertMasked(calls[0]);

  const dropIn = createPool({ create: () => ({}), destroy: fail }).on('factoryDestroyError', fail);
  await dropIn.destroy(await dropIn.acquire());
  await until(() => calls.length === 2);
  assert.doesNotMatch(calls[1].message, /hunter2/);
  assert.equal(calls[1].cause, failure);
});
