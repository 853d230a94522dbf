'use strict';
// Each pool under test, behind the same few calls. `loop` is written out for each, so that no pool
// pays for a wrapper. A pool that cannot do a case's work gives nothing.

const make = async () => ({});
const nothing = async () => {};
const yes = async () => true;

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
    async stats(count) {
      let total = 0;
      for (let i = 0; i < count; i++) total += pool.stats().idle;
      return total;
    },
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
  if (signal || form === 'try' || form === 'stats' || (hook && hook !== 'validate')) return null;
  const pool = require(name).createPool(
    { create: make, destroy: nothing, validate: yes },
    { max: size, testOnBorrow: hook === 'validate', acquireTimeoutMillis: timeout },
  );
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
  const { size, hook, timeout, hold } = work;
  if (!isManual(work) || hook === 'isBroken') return null;
  const factory = { create: make, destroy: nothing };
  if (hook) factory[hook] = nothing;
  const pool = require('lightning-pool').createPool(factory, {
    max: size,
    maxQueue: 1e6,
    validation: hook === 'validate',
    acquireTimeoutMillis: timeout ?? 0,
  });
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
  if (!isManual(work) || work.hook === 'reset') return null;
  const validate = work.hook === 'validate' ? yes : () => true;
  const options = { create: make, destroy: nothing, validate, min: 0, max: work.size };
  return likeTarn(new (require('tarn').Pool)(options), work.hold);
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
