'use strict';
// The faults that a pool meets on a bad day. Each is played on the pool that `make` builds, and gives
// its measurements, with `text` for the table.
const { setTimeout: sleep } = require('node:timers/promises');
const { inspect } = require('node:util');
const { control } = require('./server');

const SIZE = 5;
const SHORT_TIMEOUT_MS = 300;
const ignore = () => {};
const times = (length, make) => Array.from({ length }, make);
const within = (ms, promise) => Promise.race([promise, sleep(ms, undefined, { ref: false })]);
const succeeds = (promise) =>
  promise.then(
    () => true,
    () => false,
  );

async function playing(pool, play) {
  const alive = setInterval(ignore, 1000);
  try {
    return await play(pool);
  } finally {
    await control('start', 'drop', 'pass');
    await within(2000, succeeds(pool.close()));
    clearInterval(alive);
  }
}

/** Discards a connection whose query fails, as a careful user would. */
async function query(loan) {
  await loan.client.query('select 1').catch(async (error) => {
    await loan.discard();
    throw error;
  });
  await loan.release();
}

const ask = (pool) => pool.acquire().then(query);

/** Proves that all of the pool's capacity works at once. */
async function fill(pool, size = SIZE) {
  const loans = await Promise.allSettled(times(size, () => pool.acquire()));
  await Promise.all(
    loans.map(({ value, reason }) => (value ? query(value) : Promise.reject(reason))),
  );
}

/** On a busy machine, connecting may take longer than a short timeout. */
async function fillEventually(pool, size, deadline = performance.now() + 20_000) {
  while (performance.now() < deadline) {
    if (await within(deadline - performance.now(), succeeds(fill(pool, size)))) return true;
    await sleep(20);
  }
  return false;
}

/** The network is a black hole. It heals, but the connections caught in it stay hung. */
async function hang(pool, patienceMs) {
  const began = performance.now();
  let lentHung = false;
  const call = async () => {
    await pool.acquire().then((loan) => ((lentHung = true), void succeeds(query(loan))), ignore);
    return performance.now() - began;
  };
  const ends = await within(3000, Promise.all(times(SIZE, call)));
  const endedMs = ends && Math.max(...ends);
  const hung = lentHung;
  await control('strand', 'pass');
  const isBack = await fillEventually(pool, SIZE, began + patienceMs);
  const ended = endedMs ? `ends at ${Math.round(endedMs)} ms` : 'blocks over 3 s';
  const seconds = ((performance.now() - began) / 1000).toFixed(1);
  const capacity = isBack ? `back in ${seconds} s` : `lost over ${patienceMs / 1000} s`;
  const text = `${hung ? 'lends a hung one' : ended}, capacity ${capacity}`;
  return { endedMs, lentHung: hung, isBack, text };
}

exports.quick = {
  restart: (make) =>
    playing(make(SIZE, 10_000), async (pool) => {
      await fill(pool);
      await control('restart');
      let dead = 0;
      const loans = await Promise.all(times(SIZE, () => pool.acquire()));
      for (const loan of loans) dead += (await succeeds(query(loan))) ? 0 : 1;
      return { dead, text: `lent ${dead} dead` };
    }),

  outage: (make, outageMs = 8000) =>
    playing(make(SIZE, 1000), async (pool) => {
      await fillEventually(pool);
      let [restarted, lateMs] = [Infinity, undefined];
      async function load() {
        while (lateMs === undefined && performance.now() < restarted + 20_000) {
          const isServed = await succeeds(ask(pool));
          if (isServed && performance.now() > restarted) lateMs ??= performance.now() - restarted;
          await sleep(20);
        }
      }
      const callers = times(SIZE, load);
      await control('attempts', 'stop');
      await sleep(outageMs);
      const attempts = Number(await control('attempts'));
      await control('start');
      restarted = performance.now();
      await within(21_000, Promise.all(callers));
      const back = lateMs === undefined ? 'not back' : `back in ${Math.round(lateMs)} ms`;
      return { lateMs, attempts, text: `${back}, ${attempts} connects` };
    }),

  async refused(make) {
    await control('refuse', 'attempts');
    return playing(make(SIZE, 1000), async (pool) => {
      const callers = Promise.allSettled(times(20, () => ask(pool)));
      await sleep(1000);
      const attempts = Number(await control('attempts'));
      const cause = /ECONNRESET|EPIPE|terminated unexpectedly/;
      const isShown = (await callers).every(({ reason }) => cause.test(inspect(reason)));
      return {
        attempts,
        isShown,
        text: `${attempts} connects, cause ${isShown ? 'shown' : 'hidden'}`,
      };
    });
  },

  'second-release': (make) =>
    playing(make(1, SHORT_TIMEOUT_MS), async (pool) => {
      await fillEventually(pool, 1);
      const first = await pool.acquire();
      await first.release();
      await pool.acquire();
      await succeeds(first.release());
      const lentTwice = await succeeds(pool.acquire());
      return { lentTwice, text: lentTwice ? 'lent to two at once' : 'changes nothing' };
    }),

  // Node records sites from the first timeout on, so the leak is played twice.
  'forgotten-release': (make) =>
    playing(make(1, SHORT_TIMEOUT_MS), async (pool) => {
      const named = [];
      for (let round = 0; round < 2; round++) {
        await fillEventually(pool, 1);
        const forgotten = await pool.acquire();
        named.push(/contenders\.js:\d+/.test((await pool.acquire().catch((it) => it)).message));
        await forgotten.release();
      }
      const text = `names the borrow site${named[0] ? '' : ', from the first timeout on'}`;
      return { isNamed: named[1], text: named[1] ? text : 'no site' };
    }),
};

exports.hangs = {
  async 'connect-hangs'(make, patienceMs = 40_000) {
    await control('blackhole');
    return playing(make(SIZE, SHORT_TIMEOUT_MS), (pool) => hang(pool, patienceMs));
  },

  'validation-hangs': (make, patienceMs = 40_000) =>
    playing(make(SIZE, SHORT_TIMEOUT_MS), async (pool) => {
      await fillEventually(pool);
      await sleep(700);
      await control('blackhole');
      return hang(pool, patienceMs);
    }),
};
