'use strict';
// Prints a row for each case and pool: nanoseconds per request, the best of several rounds, in which the
// pools take turns. A request is a loan with one small query, and each pool is at its own defaults.
// Usage: tests/servers/run.py millpond-relay node requests.js
const { pool: millpondPool } = require('millpond/pg');
const pg = require('pg');

const PLANS = { full: { rounds: 12, roundMs: 180 }, smoke: { rounds: 1, roundMs: 1 } };
const { rounds, roundMs } = PLANS[process.env.BENCH === 'smoke' ? 'smoke' : 'full'];
const PORTS = { near: process.env.MILLPOND_DIRECT_PORT, far: process.env.MILLPOND_FAR_PORT };
const query = (client) => client.query('select 1');

// Both have at most 10 connections by default.
const POOLS = {
  millpond(port) {
    const pool = millpondPool({ port });
    return { request: () => pool.use(query), close: () => pool.close() };
  },
  'pg.Pool'(port) {
    const pool = new pg.Pool({ port });
    async function request() {
      const client = await pool.connect();
      try {
        return await query(client);
      } finally {
        client.release();
      }
    }
    return { request, close: () => pool.end() };
  },
};

async function timeRound(request, callers) {
  const start = performance.now();
  let requests = 0;
  async function call() {
    do {
      await request();
      requests++;
    } while (performance.now() - start < roundMs);
  }
  await Promise.all(Array.from({ length: callers }, call));
  return ((performance.now() - start) * 1e6) / requests;
}

async function timeCase(title, port, callers) {
  const entrants = Object.entries(POOLS).map(([name, make]) => ({
    name,
    times: [],
    ...make(port),
  }));
  // The first round opens the connections, and is not counted.
  for (let round = 0; round <= rounds; round++) {
    for (const { request, times } of entrants) times.push(await timeRound(request, callers));
  }
  for (const { name, times, close } of entrants) {
    await close();
    console.log(['Node', title, name, Math.min(...times.slice(1)).toFixed(1)].join('\t'));
  }
}

async function main() {
  if (!PORTS.near || !PORTS.far)
    throw new Error('run this under tests/servers/run.py and millpond-relay');
  for (const [prefix, callers] of [
    ['pg', 1],
    ['pg, 50 callers', 50],
  ]) {
    for (const [distance, port] of Object.entries(PORTS))
      await timeCase(`${prefix}, ${distance}`, Number(port), callers);
  }
}

main();
