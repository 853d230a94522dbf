'use strict';
// Each pool under test, behind the same few calls. `loop` is written out for each, so that no pool
// pays for a wrapper. A pool that cannot do a case's work gives nothing.

const make = async () => ({});
const nothing = async () => {};
const yes = async () => true;

/** Keeps each reading, as a metrics exporter would, so that the compiler cannot leave it out. */
function reading(counts) {
  const kept = {};
  return async (count) => {
    for (let i = 0; i < count; i++) kept.counts = counts();
  };
}

function millpond({ size, form, hook, timeout, signal, hold }) {
  const module = require('millpond');
  const options = { create: make, destroy: nothing, maxSize: size };
  if (hook === 'validate') Object.assign(options, { validate: yes, validateAfterMs: 0 });
  if (hook === 'reset') options.reset = nothing;
  if (hook === 'isBroken') options.isBroken = () => false;
  const pool =
    form === 'singleton' ? (module.configure(options), module) : new module.Pool(options);
  const call = signal ? { signal } : timeout ? { timeoutMs: timeout } : undefined;
  const loops = {
    async scoped(count) {
      for (let i = 0; i < count; i++) await pool.use(nothing);
    },
    async try(count) {
      for (let i = 0; i < count; i++) (pool.tryAcquire() ?? (await pool.acquire())).release();
    },
    stats: reading(() => pool.stats()),
  };
  async function manual(count) {
    for (let i = 0; i < count; i++) {
      const lease = await pool.acquire(call);
      if (hold) await hold();
      if (hook === 'reset') await lease.release();
      else lease.release();
    }
  }
  return loops[form] ?? manual;
}

function genericPool(name, { size, form, hook, timeout, signal, hold }) {
  if (signal || form === 'try' || (hook && hook !== 'validate')) return null;
  const pool = require(name).createPool(
    { create: make, destroy: nothing, validate: yes },
    { max: size, testOnBorrow: hook === 'validate', acquireTimeoutMillis: timeout },
  );
  if (form === 'stats') {
    return reading(() => ({
      size: pool.size,
      idle: pool.available,
      inUse: pool.borrowed,
      waiting: pool.pending,
    }));
  }
  if (form === 'scoped') {
    return async (count) => {
      for (let i = 0; i < count; i++) await pool.use(nothing);
    };
  }
  return byValue(pool, hold);
}

function byValue(pool, hold) {
  return async (count) => {
    for (let i = 0; i < count; i++) {
      const resource = await pool.acquire();
      if (hold) await hold();
      pool.release(resource);
    }
  };
}

const isManual = ({ form, signal }) => !signal && (!form || form === 'singleton');

function lightningPool(work) {
  const { size, form, hook, timeout, signal, hold } = work;
  if (signal || form === 'scoped' || hook === 'isBroken') return null;
  const factory = { create: make, destroy: nothing };
  if (hook) factory[hook] = nothing;
  const pool = require('lightning-pool').createPool(factory, {
    max: size,
    maxQueue: 1e6,
    validation: hook === 'validate',
    acquireTimeoutMillis: timeout ?? 0,
  });
  if (form === 'stats') {
    return reading(() => ({
      size: pool.size,
      idle: pool.available,
      inUse: pool.acquired,
      creating: pool.creating,
      waiting: pool.pending,
    }));
  }
  if (form === 'try') {
    // Given a callback, it lends an idle resource at once.
    const release = (_, resource) => pool.release(resource);
    return async (count) => {
      for (let i = 0; i < count; i++) {
        if (pool.available > 0) pool.acquire(release);
        else pool.release(await pool.acquire());
      }
    };
  }
  if (hook !== 'reset') return byValue(pool, hold);
  return async (count) => {
    for (let i = 0; i < count; i++) await pool.releaseAsync(await pool.acquire());
  };
}

function sequelizePool(work) {
  if (!isManual(work) || (work.hook && work.hook !== 'isBroken')) return null;
  const { Pool } = require('sequelize-pool');
  const options = { create: make, destroy: nothing, validate: () => true, min: 0, max: work.size };
  return byValue(new Pool({ ...options, acquireTimeoutMillis: work.timeout }), work.hold);
}

function likeTarn(pool, hold) {
  return async (count) => {
    for (let i = 0; i < count; i++) {
      const resource = await pool.acquire().promise;
      if (hold) await hold();
      pool.release(resource);
    }
  };
}

function tarn(work) {
  const { signal, hold } = work;
  if (!(signal || isManual(work)) || work.hook === 'reset') return null;
  const validate = work.hook === 'validate' ? yes : () => true;
  const options = { create: make, destroy: nothing, validate, min: 0, max: work.size };
  const pool = new (require('tarn').Pool)(options);
  if (!signal) return likeTarn(pool, hold);
  // It takes no signal, but is the one peer whose waits can be aborted. One listener serves them all.
  const waits = new Set();
  signal.addEventListener('abort', () => waits.forEach((wait) => wait.abort()));
  return async (count) => {
    for (let i = 0; i < count; i++) {
      signal.throwIfAborted();
      const wait = pool.acquire();
      waits.add(wait);
      const resource = await wait.promise;
      waits.delete(wait);
      if (hold) await hold();
      pool.release(resource);
    }
  };
}

function knexAdapter({ size, hold }) {
  const pool = new (require('millpond').Pool)({ create: make, destroy: nothing, maxSize: size });
  return likeTarn(require('millpond/knex').connectionPool(pool), hold);
}

const peers = {
  'generic-pool': (work) => genericPool('generic-pool', work),
  'lightning-pool': lightningPool,
  'sequelize-pool': sequelizePool,
  tarn,
};

/** The pools for a case, by name: functions that give a loop of acquires and releases. */
exports.poolsFor = ({ adapter }) => {
  if (adapter === 'knex') return { millpond: knexAdapter, tarn };
  if (adapter === undefined) return { millpond, ...peers };
  const dropIn = (work) => genericPool('millpond/generic-pool', work);
  return { millpond: dropIn, 'generic-pool': peers['generic-pool'] };
};
