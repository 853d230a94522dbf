'use strict';
const assert = require('node:assert/strict');
const { EventEmitter } = require('node:events');
const { test } = require('node:test');
const { inspect } = require('node:util');
const { ConfigError, StaleLeaseError } = require('millpond');
const { poolFor, sleep, until } = require('./support/fakes');

const STALE = { name: 'StaleLeaseError', code: 'ERR_MILLPOND_STALE_LEASE' };

class Connection extends EventEmitter {
  #secret = 42;
  frozen = Object.freeze({});
  get secret() {
    return this.#secret;
  }
  async query(text) {
    return `${text} ${this.#secret}`;
  }
  async connect() {
    return this;
  }
  close() {
    assert.fail('the real close ran');
  }
}

test('a released lease and its proxy are stale, also once the resource is lent again', async (t) => {
  const { pool } = poolFor(t, { create: () => new Connection(), maxSize: 1 });
  const lease = await pool.acquire();
  const proxy = lease.proxy();
  const { query } = proxy;
  lease.release();
  const next = await pool.acquire();
  const uses = [
    () => lease.resource,
    () => lease.proxy(),
    () => proxy.secret,
    () => (proxy.flag = 1),
    () => delete proxy.flag,
    () => 'query' in proxy,
    () => Object.keys(proxy),
    () => query('late'),
  ];
  for (const use of uses) assert.throws(use, STALE);
  await proxy.close();
  assert.equal(await proxy, proxy);
  assert.equal(inspect(proxy), '[released resource]');
  assert.equal(pool.stats().inUse, 1);
  next.release();
});

test('a proxy acts as the resource, never gives it away, and releases on close', async (t) => {
  const { pool } = poolFor(t, { create: () => new Connection() });
  const lease = await pool.acquire();
  const proxy = lease.proxy();
  assert.ok(proxy instanceof Connection);
  assert.equal(await proxy.query('answer'), 'answer 42');
  assert.equal(proxy.secret, 42);
  assert.equal(proxy.query, proxy.query);
  assert.equal(proxy.setMaxListeners(3), proxy);
  assert.equal(await proxy.connect(), proxy);
  proxy.flag = true;
  assert.equal(lease.resource.flag, true);
  assert.deepEqual(Object.keys(proxy), Object.keys(lease.resource));
  await proxy.close();
  assert.equal(pool.stats().idle, 1);
});

test('a proxy can stand for a function, a Map or a frozen object, but not a primitive', async (t) => {
  const resources = [(x) => x + 1, new Map([[1, 2]]), Object.freeze({ get: () => 3 }), 7];
  const { pool } = poolFor(t, { create: () => resources.shift(), destroy: () => {} });
  const leases = await Promise.all([1, 2, 3, 4].map(() => pool.acquire()));
  const [add, map, frozen] = leases.slice(0, 3).map((lease) => lease.proxy());
  assert.deepEqual([add(1), [...map], map.size, frozen.get()], [2, [[1, 2]], 1, 3]);
  assert.throws(() => leases[3].proxy(), ConfigError);
  for (const lease of leases) lease.release();
  assert.throws(() => add(1), StaleLeaseError);
});

test("a proxy keeps what a method's promise carries", async (t) => {
  const run = () => Object.assign(Promise.resolve('done'), { cancel: () => 'cancelled' });
  const { pool } = poolFor(t, { create: () => ({ run }) });
  const proxy = (await pool.acquire()).proxy();
  const running = proxy.run();
  await proxy.close();
  assert.deepEqual([running.cancel(), await running], ['cancelled', 'done']);
});

test('any value can be a resource', async (t) => {
  const values = [0, '', null, undefined, false, NaN, 0];
  const left = [...values];
  const destroyed = [];
  const { pool } = poolFor(t, { create: () => left.shift(), destroy: (it) => destroyed.push(it) });
  const leases = await Promise.all(values.map(() => pool.acquire()));
  assert.deepEqual(
    leases.map((lease) => lease.resource),
    values,
  );
  for (const lease of leases) lease.discard();
  assert.deepEqual(destroyed, values);
});

test('disposing of a lease is a clean release, and waits for the reset', async (t) => {
  let resets = 0;
  const { pool } = poolFor(t, { reset: () => sleep(5).then(() => resets++) });
  await (await pool.acquire())[Symbol.asyncDispose]();
  assert.deepEqual([resets, pool.stats().idle], [1, 1]);
  (await pool.acquire())[Symbol.dispose]();
  await until(() => resets === 2);
  await pool[Symbol.asyncDispose]();
  assert.equal(pool.closed, true);
});

test('use gives the result, and allows the body to throw at once', async (t) => {
  const { pool, destroyed } = poolFor(t);
  assert.equal(await pool.use(({ id }) => id), 1);
  await assert.rejects(
    pool.use(() => assert.fail('at once')),
    /at once/,
  );
  await assert.rejects(pool.use('select 1'), ConfigError);
  assert.deepEqual(destroyed, [1]);
});

const unreadable = new Proxy({}, { get: () => assert.fail('unreadable') });
for (const [title, thrown] of [
  ['a plain error', new Error('failed')],
  ['an AbortError', new DOMException('stop', 'AbortError')],
  ['a TimeoutError', new DOMException('late', 'TimeoutError')],
  ['an error that cannot be read', unreadable],
  ['undefined', undefined],
]) {
  test(`a body that throws ${title} has its resource discarded as dirty`, async (t) => {
    const { pool, events } = poolFor(t, { reset() {} });
    const [{ reason }] = await Promise.allSettled([pool.use(() => Promise.reject(thrown))]);
    assert.ok(reason === thrown);
    assert.equal(await pool.use(({ id }) => id), 2);
    assert.equal(events.find(({ kind }) => kind === 'destroy').reason, 'dirty');
  });
}
