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
async function query(loan, sql = 'select 1') {
  await loan.client.query(sql).catch(async (error) => {
    await loan.discard();
    throw error;
  });
  await loan.release();
}

const ask = (pool, sql) => pool.acquire().then((loan) => query(loan, sql));

/** Runs `play` with these `PG*` variables, which pg reads for each new client. */
async function loggingIn(variables, play) {
  const before = process.env;
  process.env = { ...before, ...variables };
  try {
    return await play();
  } finally {
    process.env = before;
  }
}

async function servedOf(count, pool, sql) {
  let served = 0;
  for (let request = 0; request < count; request++) served += await succeeds(ask(pool, sql));
  return served;
}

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

  // Each query takes 50 ms. The count begins once the queue has had time to grow.
  overload: (make, countedMs = 5000) =>
    playing(make(SIZE, 1000), async (pool) => {
      await fillEventually(pool);
      const [perMs, countsFrom] = [SIZE / 50, performance.now() + 3000];
      const [callers, ends] = [[], countsFrom + countedMs];
      let [served, timely] = [0, 0];
      async function request() {
        const asked = performance.now();
        await ask(pool, 'select pg_sleep(0.05)');
        const now = performance.now();
        if (now < countsFrom || now >= ends) return;
        served++;
        timely += now - asked <= 1000;
      }
      for (let due = performance.now(); due < ends; due -= Math.log(Math.random()) / (2 * perMs)) {
        if (due > performance.now()) await sleep(due - performance.now());
        callers.push(succeeds(request()));
      }
      await within(3000, Promise.all(callers));
      const share = timely / countedMs / perMs;
      const text = `${Math.round(share * 100)}% of capacity answers in time`;
      return { shareOfServed: timely / served, text };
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

exports.slow = {
  async 'connection-limit'(make, seconds = 1.5) {
    const role = `limited_${process.hrtime.bigint()}`;
    await control(`sql create role ${role} login connection limit 2`);
    const play = async (pool) => {
      const work = () => servedOf(3, pool, `select pg_sleep(${seconds})`);
      const served = (await Promise.all(times(4, work))).reduce((sum, it) => sum + it);
      return { served, text: `${served} of 12 served` };
    };
    return loggingIn({ PGUSER: role }, () => playing(make(SIZE, 30_000), play));
  },

  async 'wrong-password'(make, quietMs = 5000) {
    await control('attempts');
    const play = async (pool) => {
      const began = performance.now();
      const error = await ask(pool).catch((it) => it);
      const tookMs = Math.round(performance.now() - began).toLocaleString('en');
      await sleep(quietMs);
      const logins = Number(await control('attempts'));
      const isShown = /password authentication failed/.test(inspect(error));
      const cause = isShown ? 'shown' : 'hidden';
      const text = `fails in ${tookMs} ms, ${logins} login${logins === 1 ? '' : 's'}, cause ${cause}`;
      return { logins, isShown, text };
    };
    const login = { PGUSER: 'guarded', PGPASSWORD: 'wrong' };
    return loggingIn(login, () => playing(make(SIZE, 2000), play));
  },

  'forgetful-nat': (make) =>
    playing(make(SIZE, 2000), async (pool) => {
      await fillEventually(pool);
      await sleep(700);
      await control('strand');
      const began = performance.now();
      const isServed = await within(10_000, succeeds(ask(pool)));
      const outcome = isServed === undefined ? 'hangs over' : isServed ? 'served in' : 'fails in';
      return { isServed, text: `${outcome} ${((performance.now() - began) / 1000).toFixed(1)} s` };
    }),

  'demoted-primary': (make) =>
    playing(make(SIZE, 5000), async (pool) => {
      const [readOnly, reload] = ['default_transaction_read_only', 'sql select pg_reload_conf()'];
      await control('sql create sequence if not exists orders');
      await fill(pool);
      try {
        // Only new sessions take a role's settings.
        await control(`sql alter role postgres set ${readOnly} = off`);
        await control(`sql alter system set ${readOnly} = on`, reload);
        await sleep(200);
        // A refused write is no sign of a broken connection, so the borrower releases it.
        let served = 0;
        for (let request = 0; request < 20; request++) {
          const loan = await pool.acquire();
          served += await succeeds(loan.client.query("select nextval('orders')"));
          await loan.release();
        }
        return { served, text: `${served} of 20 served` };
      } finally {
        await control(`sql alter system reset ${readOnly}`, reload);
        await control(`sql alter role postgres reset ${readOnly}`);
      }
    }),
};
