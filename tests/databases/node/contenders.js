'use strict';
// Each pool of pg clients behind the same calls. A loan is `{ client, release, discard }`.
const pg = require('pg');

const ignore = () => {};
const ping = (client) => client.query('select 1');
const passes = (client) =>
  ping(client).then(
    () => true,
    () => false,
  );
const destroy = (client) => client.end();

async function create() {
  const client = new pg.Client().on('error', ignore);
  await client.connect();
  return client;
}

function byValue(pool, acquire, close, discard = (client) => pool.destroy(client)) {
  const lend = (client) => ({
    client,
    release: async () => pool.release(client),
    discard: async () => discard(client),
  });
  return { acquire: () => acquire().then(lend), close };
}

const contenders = {
  millpond({ size, timeoutMs, options }) {
    const settings = { maxSize: size, acquireTimeoutMs: timeoutMs, onEvent: ignore, ...options };
    const pool = require('millpond/pg').pool({}, settings);
    const lend = (lease) => ({
      client: lease.resource,
      release: () => lease.release(),
      discard: () => lease.discard(),
    });
    return { acquire: () => pool.acquire().then(lend), close: () => pool.close({ timeoutMs: 0 }) };
  },

  'generic-pool'({ size, timeoutMs, validating }) {
    const options = { max: size, acquireTimeoutMillis: timeoutMs, testOnBorrow: validating };
    const pool = require('generic-pool').createPool({ create, destroy, validate: passes }, options);
    const close = () => pool.drain().then(() => pool.clear());
    return byValue(pool, () => pool.acquire(), close);
  },

  'lightning-pool'({ size, timeoutMs, validating }) {
    const factory = { create, destroy, ...(validating && { validate: ping }) };
    const options = { max: size, acquireTimeoutMillis: timeoutMs };
    const pool = require('lightning-pool').createPool(factory, options).on('error', ignore);
    const close = () => pool.closeAsync(true);
    return byValue(pool, () => pool.acquire(), close);
  },

  tarn({ size, timeoutMs, validating }) {
    // It has no discard, so its users mark a client for `validate` to turn down.
    const discarded = new WeakSet();
    const validate = (client) => !discarded.has(client) && (!validating || passes(client));
    const options = { create, destroy, validate, min: 0, max: size };
    const pool = new (require('tarn').Pool)({ ...options, acquireTimeoutMillis: timeoutMs });
    const close = () => pool.destroy();
    const discard = (client) => discarded.add(client) && pool.release(client);
    return byValue(pool, () => pool.acquire().promise, close, discard);
  },

  pg({ size, timeoutMs }) {
    const pool = new pg.Pool({ max: size, connectionTimeoutMillis: timeoutMs }).on('error', ignore);
    pool.on('connect', (client) => client.on('error', ignore));
    const lend = (client) => ({
      client,
      release: async () => client.release(),
      discard: async () => client.release(true),
    });
    return { acquire: () => pool.connect().then(lend), close: () => pool.end() };
  },
};

/** Ours validates by default, and pg's pool cannot. */
const modesOf = (name) =>
  /^(millpond|pg)$/.test(name) ? ['defaults'] : ['defaults', 'validating'];

module.exports = { contenders, modesOf };
