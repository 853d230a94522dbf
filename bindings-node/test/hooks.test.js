'use strict';
const assert = require('node:assert/strict');
const { AsyncLocalStorage } = require('node:async_hooks');
const { once } = require('node:events');
const { test } = require('node:test');
const { ConfigError, PermanentError, UnavailableError } = require('millpond');
const { gate, poolFor, runCleanly, sleep, until } = require('./support/fakes');

for (const [hook, results, areKept] of [
  ['validate', [undefined, null, true, 1, 'ok', {}], true],
  ['validate', [false, 0, ''], false],
  ['reset', [undefined, null, 0, '', true], true],
  ['reset', [false], false],
]) {
  test(`${hook} ${areKept ? 'passes' : 'fails'} on ${JSON.stringify(results)}`, async (t) => {
    const thenable = (value) => ({ then: (resolve) => resolve(value) });
    for (const result of results.flatMap((value) => [value, thenable(value)])) {
      const { pool } = poolFor(t, { [hook]: ({ id }) => id > 1 || result, validateAfterMs: 0 });
      await pool.use(() => {});
      assert.equal(await pool.use(({ id }) => id), areKept ? 1 : 2);
    }
  });
}

test('whatever create throws is the cause, and its text stays on one line', async (t) => {
  const refused = new AggregateError([new Error('first'), new Error('second')]);
  const cases = [
    [new RangeError('two\nlines\x1b[0m'), /RangeError: two\\nlines\\u\{1b\}/],
    [refused, /first, second/],
    ['text', /failed: text/],
    [undefined, /failed: undefined/],
    [Object.create(null), /null prototype/],
  ];
  for (const [thrown, says] of cases) {
    const { pool, events } = poolFor(t, {
      create: () => Promise.reject(thrown),
      breakerThreshold: 1,
    });
    const error = await pool.acquire().catch((failure) => failure);
    assert.ok(error instanceof UnavailableError);
    assert.match(error.message, says);
    assert.equal(error.cause, thrown);
    assert.equal(events[0].error, thrown);
  }
});

test('what a PermanentError wraps is the cause', async (t) => {
  const thrown = new RangeError('wrong password');
  const { pool } = poolFor(t, { create: () => Promise.reject(new PermanentError(thrown)) });
  const error = await pool.acquire().catch((failure) => failure);
  assert.ok(error instanceof UnavailableError);
  assert.equal(error.cause, thrown);
  assert.equal(pool.stats().createFailures, 1);
});

test('an isBroken that gives a promise is a ConfigError', async (t) => {
  const { pool } = poolFor(t, { isBroken: () => Promise.reject(new Error('unhandled')) });
  await assert.rejects(pool.acquire(), ConfigError);
  assert.equal(pool.stats().inUse, 0);
});

test('a waiter whose resource is broken keeps its place', async (t) => {
  let answers = [];
  const { pool } = poolFor(t, { maxSize: 1, isBroken: () => answers.shift() ?? false });
  const held = await pool.acquire();
  const served = [];
  const waits = ['first', 'second'].map((name) => pool.use(({ id }) => served.push([name, id])));
  answers = [false, true];
  held.release();
  await Promise.all(waits);
  assert.deepEqual(served.flat(), ['first', 2, 'second', 2]);
});

test('every hook may call the pool, and onEvent may fail', async (t) => {
  const warnings = t.mock.method(process, 'emitWarning', () => {});
  const meddle = (result) => () => {
    pool.stats();
    pool.snapshot();
    if (!pool.closed) pool.resize(3);
    return result;
  };
  const { pool } = poolFor(t, {
    create: meddle({}),
    destroy: meddle(),
    validate: meddle(),
    reset: meddle(),
    isBroken: meddle(false),
    validateAfterMs: 0,
    onEvent({ kind }) {
      meddle()();
      if (kind === 'create') throw new Error('thrown');
      return Promise.reject(new Error('rejected'));
    },
  });
  await Promise.all(Array.from({ length: 50 }, () => pool.use(() => sleep(1))));
  await pool.close();
  await sleep(1);
  const texts = warnings.mock.calls.map((call) => /"(\w+)"$/.exec(call.arguments[0])[1]);
  assert.deepEqual([...new Set(texts)].sort(), ['rejected', 'thrown']);
});

test('hooks that finish at once do not deepen the stack', async (t) => {
  const options = { create: () => ({}), destroy() {}, minSize: 20_000, maxSize: 20_000 };
  const { pool } = poolFor(t, options);
  await pool.open();
  assert.equal(pool.stats().idle, 20_000);
});

test('a create that rejects with no I/O leaves the event loop turning', async (t) => {
  const create = () => Promise.reject(new Error('down'));
  const { pool } = poolFor(t, { create, minSize: 2, breakerThreshold: null });
  // Only a timer can end this wait.
  await assert.rejects(pool.acquire({ signal: AbortSignal.timeout(100) }), {
    name: 'TimeoutError',
  });
  const { createFailures } = pool.stats();
  assert.ok(createFailures > 0 && createFailures < 30, `${createFailures}`);
});

test("callers keep their context, and the pool's own work sees none", async (t) => {
  const storage = new AsyncLocalStorage();
  const seen = new Set();
  const note = (name) => async () => {
    seen.add(`${name} ${storage.getStore()}`);
    await sleep(1);
    seen.add(`${name} ${storage.getStore()}`);
    return {};
  };
  const names = ['create', 'destroy', 'onEvent', 'reset', 'validate'];
  const hooks = Object.fromEntries(names.map((name) => [name, note(name)]));
  const options = { ...hooks, maxSize: 1, validateAfterMs: 0, idleTimeoutMs: 30 };
  const { pool } = storage.run('set-up', () => poolFor(t, options));
  const request = (name) => storage.run(name, () => pool.use(() => storage.getStore()));
  assert.deepEqual(await Promise.all(['A', 'B', 'C'].map(request)), ['A', 'B', 'C']);
  await until(() => pool.stats().size === 0);
  assert.deepEqual(
    [...seen].sort(),
    names.map((name) => `${name} undefined`),
  );
});

test("a loan that was waited for is checked, lent and observed in its caller's context", async (t) => {
  const storage = new AsyncLocalStorage();
  const seen = [];
  const note = (name) => () => void seen.push(`${name} ${storage.getStore()}`);
  const { pool } = poolFor(t, { maxSize: 1, isBroken: note('isBroken'), lend: note('lend') });
  pool.observe({ onAcquire: note('onAcquire') });
  const held = await pool.acquire();
  const waiting = storage.run('waiter', () => pool.acquire());
  storage.run('releaser', () => held.release());
  const lease = await waiting;
  assert.deepEqual(seen.slice(-3), ['isBroken waiter', 'lend waiter', 'onAcquire waiter']);
  lease.release();
});

test('hooks see no context even if the package was loaded inside a request', async () => {
  async function program() {
    const storage = new (require('node:async_hooks').AsyncLocalStorage)();
    await storage.run('request', async () => {
      await null;
      const pool = new (require('millpond').Pool)({
        create: () => storage.getStore(),
        destroy: null,
      });
      console.log(await pool.use((resource) => resource), storage.getStore());
    });
  }
  assert.equal(await runCleanly(program), 'undefined request');
});

test("every hook can spread its context into a driver's options", async (t) => {
  const signals = [];
  const note = (...parameters) => signals.push({ ...parameters.at(-1) }.signal);
  const hooks = { create: note, validate: note, reset: note, destroy: note };
  const { pool } = poolFor(t, { ...hooks, validateAfterMs: 0 });
  await pool.use(() => {});
  (await pool.acquire()).discard();
  assert.ok(signals.every((signal) => signal instanceof AbortSignal));
  assert.deepEqual([signals.length, new Set(signals).size], [5, 5]);
});

test("a hook's timeout aborts its own signal, and no earlier call's", async (t) => {
  const signals = [];
  function reset(_, context) {
    if (pool.stats().acquired % 2 === 1) return sleep(1);
    signals.push({ ...context }.signal);
    return signals.length === 1 || once(context.signal, 'abort');
  }
  const { pool } = poolFor(t, { reset, hookTimeoutMs: 100 });
  while (signals.length < 2) await pool.use(() => {});
  assert.deepEqual([signals[0].aborted, signals[1].aborted], [false, true]);
});

for (const hook of ['create', 'validate', 'reset', 'destroy']) {
  test(`a ${hook} that awaits close does not wait for itself`, async (t) => {
    const ways = [
      (close) => close(),
      async (close) => close(),
      async (close, { signal }) => void (await sleep(1), await close(signal)),
      (close, { signal }) => sleep(1).then(() => Promise.all([close(signal)])),
    ];
    for (const way of ways) {
      const { opened, open } = gate();
      const close = (signal) => pool.close({ timeoutMs: null, signal }).then(open);
      const run = (...parameters) => way(close, parameters.at(-1));
      const limits = { validateAfterMs: 0, hookTimeoutMs: null, createTimeoutMs: null };
      const { pool } = poolFor(t, { [hook]: run, maxUses: 1, ...limits });
      pool.acquire().then((lease) => lease.release(), assert.ok);
      const late = sleep(2000, { outstanding: 'never' }, { ref: false });
      assert.equal((await Promise.race([opened, late])).outstanding, 1);
    }
  });
}

test('a close that cannot tell that it is in a hook ends at its timeout', async (t) => {
  const { opened, open } = gate();
  const destroy = () => sleep(1).then(() => pool.close({ timeoutMs: 20 }).then(open));
  const { pool } = poolFor(t, { destroy });
  (await pool.acquire()).discard();
  const { resources } = await opened;
  assert.deepEqual(
    resources.map(({ state }) => state),
    ['destroying'],
  );
});

test('close waits if the hook that called it has returned without a promise', async (t) => {
  let closing;
  const reset = () => void (closing = pool.close());
  const { pool } = poolFor(t, { reset, destroy: () => sleep(20) });
  await pool.use(() => {});
  assert.equal((await closing).outstanding, 0);
});

test("close still waits if a hook only starts it, or if the hook is another pool's", async (t) => {
  const reports = [];
  const close = (pool) => pool.close().then(({ outstanding }) => reports.push(outstanding));
  const { pool: inner } = poolFor(t, {
    destroy: () => sleep(1).then(() => (close(inner), sleep(20))),
  });
  const { pool: outer } = poolFor(t, { destroy: () => close(inner) });
  await Promise.all([inner.open(), outer.open()]);
  await close(outer);
  assert.deepEqual(reports, [0, 0, 0]);
});

test('a hook is not charged for a stall of its event loop', async (t) => {
  const reset = () => sleep(10).then(() => sleep(10));
  const { pool } = poolFor(t, { reset, hookTimeoutMs: 1000 });
  const leases = await Promise.all([pool.acquire(), pool.acquire()]);
  const releases = Promise.all(leases.map((lease) => lease.release()));
  Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 1500);
  await releases;
  const { idle, stuck, destroyed } = pool.stats();
  assert.deepEqual({ idle, stuck, destroyed }, { idle: 2, stuck: 0, destroyed: 0 });
});
