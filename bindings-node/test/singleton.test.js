'use strict';
const assert = require('node:assert/strict');
const { test } = require('node:test');
const millpond = require('millpond');
const { factory, runCleanly, sleep, until } = require('./support/fakes');

const { ConfigError, PoolClosedError } = millpond;
const giving = (resource, options) => ({ create: () => resource, destroy: null, ...options });

test('unconfigured, every function says what to do', async () => {
  const refusal = { name: 'ConfigError', message: /call configure\(\)/ };
  for (const name of ['open', 'acquire', 'use', 'close']) {
    await assert.rejects(millpond[name](), refusal);
  }
  for (const name of ['tryAcquire', 'stats', 'snapshot', 'resize', 'retireAll', 'pool']) {
    assert.throws(() => millpond[name](), refusal);
  }
});

test('of 16 tasks that race to configure, one wins until it is closed', async () => {
  const race = Array.from({ length: 16 }, async (_, index) => millpond.configure(giving(index)));
  const losers = (await Promise.allSettled(race)).filter(({ reason }) => reason);
  assert.equal(losers.filter(({ reason }) => reason instanceof ConfigError).length, 15);
  assert.match(losers[0].reason.message, /replace\(\)/);
  await millpond.close();
  await assert.rejects(millpond.acquire(), PoolClosedError);
  millpond.configure(giving('again'));
  assert.equal(await millpond.use((it) => it), 'again');
  await millpond.close();
});

test('the functions are those of the pool, and need no this', async () => {
  const { configure, open, resize, tryAcquire, stats, snapshot, retireAll, close } = millpond;
  const { hooks, destroyed } = factory();
  configure(new millpond.Pool(hooks));
  await open();
  resize({ maxSize: 3 });
  const lease = tryAcquire();
  assert.deepEqual([stats().maxSize, snapshot()[0].state], [3, 'in_use']);
  retireAll();
  lease.release();
  assert.deepEqual(destroyed, [1]);
  assert.deepEqual(await close(), { outstanding: 0, resources: [] });
});

test('replace moves the waiters in order, with their deadlines and signals', async () => {
  const { hooks, destroyed } = factory();
  millpond.replace({ ...hooks, maxSize: 1 });
  const held = await millpond.acquire();
  const controller = new AbortController();
  const served = [];
  const wait = (name, options) => millpond.use((it) => served.push(`${name} ${it}`), options);
  const waits = [wait('a'), wait('b', { signal: new AbortController().signal }), wait('c')];
  const aborted = assert.rejects(wait('d', { signal: controller.signal }), { name: 'AbortError' });
  const late = assert.rejects(wait('e', { timeoutMs: 30 }), { name: 'AcquireTimeoutError' });

  const old = millpond.replace(giving(new Promise(() => {}), { maxSize: 1 }));
  await sleep(1);
  controller.abort();
  await Promise.all([aborted, late]);
  millpond.configure(giving('skipped', { replace: true }));
  millpond.replace(giving('new', { maxSize: 1 }));
  await Promise.all(waits);
  assert.deepEqual(served, ['a new', 'b new', 'c new']);

  assert.deepEqual([held.resource.id, destroyed], [1, []]);
  held.release();
  await until(() => destroyed.length === 1);
  assert.equal((await old.close()).outstanding, 0);
});

test('a waiting open moves to the new pool, with its deadline and signal', async () => {
  const hung = () => giving(new Promise(() => {}));
  millpond.replace(hung());
  const controller = new AbortController();
  const opened = millpond.open();
  const aborted = assert.rejects(millpond.open({ signal: controller.signal }), {
    name: 'AbortError',
  });
  let isLate = false;
  const late = assert.rejects(millpond.open({ timeoutMs: 30 }), { name: 'AcquireTimeoutError' });
  late.finally(() => (isLate = true)).catch(() => {});
  // If each move began a new deadline, this would never end.
  await until(() => sleep(10).then(() => (millpond.replace(hung()), isLate)));
  controller.abort();
  await Promise.all([aborted, late]);
  millpond.replace(giving('new', { minSize: 2 }));
  await opened;
  assert.equal(millpond.stats().idle, 2);
});

test("replace keeps a class's methods and getters, and their this", async () => {
  class Factory {
    #name = 'made';
    replace = true;
    get maxSize() {
      return this.#name.length;
    }
    create() {
      return this.#name;
    }
    destroy() {}
  }
  for (const install of [millpond.configure, millpond.replace]) {
    install(new Factory());
    assert.deepEqual([await millpond.use((it) => it), millpond.stats().maxSize], ['made', 4]);
  }
  assert.throws(() => new millpond.Pool(new Factory()), { message: /"replace"/ });
});

test('an observer can be removed after its pool has become the singleton', async () => {
  const heard = [];
  const observer = (name) => ({ onAcquire: () => heard.push(name) });
  millpond.replace(giving('old'));
  const next = new millpond.Pool(giving('new'));
  const stops = [millpond.observe(observer('old')), next.observe(observer('new'))];
  millpond.replace(next);
  await millpond.use(() => {});
  stops.forEach((stop) => stop());
  await millpond.use(() => {});
  assert.deepEqual(heard, ['old', 'new']);
});

test('a replace with bad options leaves the singleton as it was', async () => {
  millpond.replace(giving('kept'));
  assert.throws(() => millpond.replace(giving('bad', { maxSize: 0 })), ConfigError);
  assert.throws(() => millpond.configure(giving('bad', { replace: 'yes' })), ConfigError);
  assert.equal(await millpond.use((it) => it), 'kept');
});

test('a replaced pool refuses new calls, and does not pass them on', async () => {
  millpond.replace(giving('old'));
  const old = millpond.replace(giving('new'));
  await assert.rejects(old.acquire(), PoolClosedError);
  await assert.rejects(old.open(), PoolClosedError);
  assert.throws(() => old.tryAcquire(), PoolClosedError);
});

test('a replaced pool cannot be put back, and its waiters are still served', async () => {
  millpond.replace(giving('old', { maxSize: 1 }));
  const held = await millpond.acquire();
  const waiting = millpond.use((it) => it);
  const old = millpond.replace(giving('new'));
  assert.throws(() => millpond.replace(old), { name: 'ConfigError', message: /closed pool/ });
  assert.equal(await waiting, 'new');
  held.release();
});

test('import gives each name that require does', async () => {
  const imported = await import('millpond');
  assert.equal(imported.default, millpond);
  for (const name in millpond) assert.equal(imported[name], millpond[name], name);
});

test('reloading the module finds the same singleton, and old pools drain', async () => {
  async function program() {
    const { pathToFileURL } = require('node:url');
    const first = require('millpond');
    let live = 0;
    for (let round = 0; round < 20; round++) {
      for (const file in require.cache) delete require.cache[file];
      const url = `${pathToFileURL(require.resolve('millpond'))}?${round}`;
      const loaded = round % 2 ? await import(url) : require('millpond');
      loaded.configure({ create: () => (live++, round), destroy: () => live--, replace: true });
      require('node:assert').equal(await first.use((it) => it), round);
      require('node:assert').equal(loaded.PoolError, first.PoolError);
    }
    console.log(live);
  }
  assert.equal(await runCleanly(program), '1');
});
