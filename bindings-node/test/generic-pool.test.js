'use strict';
// Runs each program against generic-pool and against the drop-in, and compares what they see.
const assert = require('node:assert/strict');
const { test } = require('node:test');
const original = require('generic-pool');
const dropIn = require('millpond/generic-pool');
const { gate, sleep, until } = require('./support/fakes');

const COUNTERS = [
  'size',
  'available',
  'borrowed',
  'pending',
  'spareResourceCapacity',
  'min',
  'max',
];
const failure = (promise) =>
  promise.then(assert.fail, ({ name, message }) => `${name}: ${message}`);

/** Returns all that `program` saw, and every call to its factory. */
async function observe({ createPool }, program) {
  const seen = [];
  let made = 0;
  const see = (...values) => seen.push(values);
  function make(options, hooks) {
    const factory = {
      create: async () => (see('create'), { id: ++made }),
      destroy: async (resource) => void see('destroy', resource),
      ...hooks,
    };
    const pool = createPool(factory, options);
    return [pool, () => see(Object.fromEntries(COUNTERS.map((name) => [name, pool[name]])))];
  }
  await program({ make, see, createPool });
  return seen;
}

const programs = {
  async 'counters change synchronously'({ make, see }) {
    const [pool, count] = make({ max: 2 });
    count();
    const waits = [1, 2, 3].map(() => [pool.acquire(), count()][0]);
    const [first, second] = await Promise.all(waits.slice(0, 2));
    count();
    see(pool.isBorrowedResource(first), pool.isBorrowedResource({}));
    pool.release(first);
    count();
    pool.release(await waits[2]);
    count();
    pool.destroy(second);
    count();
    const again = pool.acquire();
    count();
    see(await again);
  },

  async 'options have the same defaults, and are read as loosely'({ make }) {
    const cases = [undefined, null, { max: '3', min: '2' }, { min: 5, max: 2 }, { max: 0 }];
    for (const options of [...cases, { max: 'x', min: null, other: 1 }, { max: 2 ** 40 }]) {
      make(options)[1]();
    }
  },

  async 'a bad factory is a TypeError'({ createPool, see }) {
    const [create, destroy] = [() => {}, () => {}];
    for (const factory of [{}, { create }, { create, destroy, validate: 1 }]) {
      see(await failure((async () => createPool(factory))()));
    }
  },

  async 'min, autostart, start and ready'({ make }) {
    const [pool, count] = make({ min: 2, max: 2, autostart: false });
    await sleep(5);
    count();
    pool.start();
    count();
    await pool.ready();
    count();
    await pool.destroy(await pool.acquire());
    await pool.ready();
    count();
  },

  async 'fifo and its opposite'({ make, see }) {
    for (const fifo of [undefined, false]) {
      const [pool] = make({ max: 3, fifo });
      const all = () => Promise.all([1, 2, 3].map(() => pool.acquire()));
      const [a, b, c] = await all();
      for (const resource of [b, c, a]) pool.release(resource);
      see((await all()).map((resource) => [a, b, c].indexOf(resource)));
    }
  },

  async 'priorities, in and out of range'({ make, see }) {
    for (const priorityRange of [undefined, 3]) {
      const [pool] = make({ priorityRange });
      const held = await pool.acquire();
      const priorities = [7, 2, -1, 1, undefined, 0, '1'];
      const waits = priorities.map((priority) => pool.use(async () => see(priority), priority));
      pool.release(held);
      await Promise.all(waits);
    }
  },

  async 'errors have the same names and messages'({ make, see }) {
    const [pool, count] = make({ acquireTimeoutMillis: 100, maxWaitingClients: 1 });
    const first = pool.acquire();
    see(await failure(pool.acquire()));
    const held = await first;
    see(await Promise.all([failure(pool.acquire()), failure(pool.acquire())]));
    count();
    see(
      await pool.release(held),
      await failure(pool.release(held)),
      await failure(pool.destroy({})),
    );
  },

  async 'values may be primitives'({ make, see }) {
    const values = [0, '', false, null, undefined, NaN];
    const [pool, count] = make({ max: 6 }, { create: async () => values.shift() });
    for (const value of await Promise.all([...values].map(() => pool.acquire()))) {
      see(value, pool.isBorrowedResource(value), await pool.release(value));
    }
    count();
  },

  async 'use releases, or destroys on a rejection'({ make, see }) {
    const [pool, count] = make();
    see(await pool.use(async (resource) => resource));
    count();
    see(await failure(pool.use(() => Promise.reject(new RangeError('boom')))));
    count();
  },

  async 'testOnBorrow validates each loan, and only false fails'({ make, see }) {
    const answers = [true, false, 0, undefined];
    const validate = async (resource) => (see('validate', resource), answers.shift());
    const [pool, count] = make({ testOnBorrow: true }, { validate });
    for (let loan = 0; loan < 3; loan++) see(await pool.use(async (resource) => resource));
    count();
    await make({}, { validate })[0].use(async () => {});
  },

  async 'a failed create is an event, and is retried'({ make, see }) {
    let tries = 0;
    const create = async () => (++tries < 7 ? Promise.reject(new Error(`try ${tries}`)) : 'made');
    const [pool] = make({}, { create });
    pool.on('factoryCreateError', (error) => see(error.message));
    see(await pool.acquire());
  },

  async 'a destroy that fails or hangs is an event, and holds no room'({ make, see }) {
    const endings = [() => Promise.reject(new Error('boom')), () => new Promise(() => {})];
    const [pool, count] = make({ destroyTimeoutMillis: 20 }, { destroy: () => endings.shift()() });
    const errors = [];
    pool.on('factoryDestroyError', (error) => errors.push(error.message));
    await pool.destroy(await pool.acquire());
    const [held, next] = [await pool.acquire(), pool.acquire()];
    pool.destroy(held);
    count();
    see(await next);
    await until(() => errors.length === 2);
    see(errors);
  },

  async 'drain serves those who wait, and clear then destroys'({ make, see }) {
    const { opened, open } = gate();
    const [pool, count] = make(
      { min: 1 },
      { destroy: () => sleep(5).then(() => see('destroyed')) },
    );
    const uses = [pool.use(() => opened), pool.use(async () => see('second'))];
    const drained = pool.drain().then(() => see('drained'));
    see(await failure(pool.acquire()));
    await sleep(5);
    count();
    open();
    await Promise.all([...uses, drained]);
    await pool.clear();
    see('cleared', pool.size);
  },

  async 'idle resources are evicted only if the evictor runs'({ make }) {
    const [kept, count] = make({ idleTimeoutMillis: 5 });
    await kept.use(async () => {});
    for (const name of ['idleTimeoutMillis', 'softIdleTimeoutMillis']) {
      const [pool] = make({ [name]: 10, evictionRunIntervalMillis: 5 });
      await pool.use(async () => {});
      await until(() => pool.size === 0);
    }
    count();
  },

  async 'at min, idleTimeoutMillis replaces an idle resource, and the soft one does not'({
    make,
    see,
  }) {
    const evicting = { min: 2, max: 2, evictionRunIntervalMillis: 5 };
    for (const name of ['idleTimeoutMillis', 'softIdleTimeoutMillis']) {
      const destroyed = [];
      const hooks = { create: async () => ({}), destroy: async (it) => void destroyed.push(it) };
      const [pool] = make({ ...evicting, [name]: 20 }, hooks);
      const [held, idle] = await Promise.all([pool.acquire(), pool.acquire()]);
      await pool.release(idle);
      await (name === 'idleTimeoutMillis' ? until(() => destroyed.length >= 2) : sleep(100));
      see(destroyed.includes(idle), destroyed.includes(held), pool.size);
      await pool.release(held);
      await pool.drain().then(() => pool.clear());
    }
  },

  async 'the Promise option is the type of each result'({ make, see }) {
    class Other extends Promise {}
    const [pool] = make({ Promise: Other });
    const acquired = pool.acquire();
    const results = [
      acquired,
      pool.release(await acquired),
      pool.use(async () => {}),
      pool.drain(),
    ];
    see(results.map((result) => result instanceof Other));
    await Promise.all(results);
  },
};

for (const [title, program] of Object.entries(programs)) {
  test(title, async (t) => {
    // generic-pool's destroy timer and evictor do not hold the process.
    const alive = setInterval(() => {}, 1000);
    t.after(() => clearInterval(alive));
    const expected = await observe(original, program);
    assert.notEqual(expected.length, 0);
    assert.deepEqual(await observe(dropIn, program), expected);
  });
}

test('unlike there, a rejecting validate and a throw in use lose no slot', async () => {
  let made = 0;
  const validate = async (id) => id > 1 || Promise.reject(new Error('boom'));
  const factory = { create: async () => ++made, destroy() {}, validate };
  const pool = dropIn.createPool(factory, { testOnBorrow: true });
  await assert.rejects(pool.use(() => assert.fail('at once')));
  assert.equal(await pool.use((id) => id), 3);
});

test('unlike there, failed creates back off, and equal values are separate loans', async () => {
  let tries = 0;
  const failing = { create: async () => assert.fail(`try ${++tries}`), destroy() {} };
  const down = dropIn.createPool(failing, { acquireTimeoutMillis: 200 });
  await assert.rejects(down.acquire(), { name: 'TimeoutError' });
  assert.ok(tries < 15, `${tries}`);

  const pool = dropIn.createPool({ create: async () => 'same', destroy() {} }, { max: 2 });
  for (const value of await Promise.all([pool.acquire(), pool.acquire()]))
    await pool.release(value);
  assert.deepEqual([pool.available, pool.isBorrowedResource('same')], [2, false]);
});
