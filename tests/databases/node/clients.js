'use strict';
// What the tests of millpond/pg share: a pool for each test, and a view of the server from outside it.
const assert = require('node:assert/strict');
const { pool: pgPool } = require('millpond/pg');
const { Client } = require('pg');
const { until } = require('../../../bindings-node/test/support/fakes');
require('./server');

const PID = 'select pg_backend_pid()';
const DIRECT = { port: Number(process.env.MILLPOND_DIRECT_PORT) };

/** The first row of the last statement. */
async function row(client, text) {
  return [await client.query({ text, rowMode: 'array' })].flat().at(-1).rows[0];
}

const ask = (pool, text) => pool.use((client) => row(client, text));
const send = (pool, text) => pool.use((client) => client.query(text));

/** A pool of one, which must be empty when it closes after the test. `events` has its hooks' failures. */
function poolFor(t, connect, options) {
  const events = [];
  const onEvent = (event) => event.kind === 'hook_failure' && events.push(event);
  const pool = pgPool(connect, { maxSize: 1, onEvent, ...options });
  t.after(async () => assert.equal((await pool.close()).outstanding, 0));
  return Object.assign(pool, { events });
}

/** A client outside any pool and the fault proxy, for the length of the test. */
async function connected(t) {
  const client = new Client(DIRECT);
  await client.connect();
  t.after(() => client.end());
  return client;
}

/** Runs `text` on a connection of its own, after `first`. */
async function admin(text, config, first = '') {
  const client = new Client({ ...DIRECT, ...config });
  await client.connect();
  try {
    await client.query(first);
    return await row(client, text);
  } finally {
    await client.end();
  }
}

async function sessions(name) {
  return Number(
    await admin(`select count(*) from pg_stat_activity where application_name = '${name}'`),
  );
}

module.exports = { admin, ask, connected, DIRECT, PID, poolFor, row, send, sessions, until };
