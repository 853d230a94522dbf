'use strict';
// Prints a row for each case and pool: nanoseconds per acquire and release, the best of a few rounds.
// Each pool has a worker of its own for each case, so that none inherits another's JIT state or heap,
// and the workers take turns.
const { once } = require('node:events');
const { isMainThread, parentPort, Worker, workerData } = require('node:worker_threads');
const { table, wide } = require('./cases');
const { poolsFor } = require('./pools');

const everything = { ...table, ...wide };
const PLANS = {
  table: { cases: table, rounds: 25, roundMs: 60 },
  wide: { cases: wide, rounds: 12, roundMs: 25 },
  smoke: { cases: everything, rounds: 1, roundMs: 1, mostCallers: 200 },
};
const MOST_MS_FOR_ONE = 4000;
const plan = PLANS[process.env.BENCH || 'table'];

/** Returns a function that times one round, or nothing if the pool cannot do this work. */
function prepare(title, name) {
  const work = everything[title];
  const loops = Array.from({ length: work.pools ?? 1 }, () => poolsFor(work)[name](work));
  if (loops[0] === null) return null;
  const callers = Math.min(work.callers, plan.mostCallers ?? Infinity);
  async function inTurn(count) {
    for (let i = 0; i < count; i++) await loops[i % loops.length](1);
  }
  const loop = work.pools ? inTurn : loops[0];
  const roundMs = plan.roundMs * (work.roundsLonger ?? 1);
  let count = 2;
  return async () => {
    for (;;) {
      const start = performance.now();
      await Promise.all(Array.from({ length: callers }, () => loop(count)));
      const tookMs = performance.now() - start;
      if (tookMs >= roundMs / 2) return (tookMs * 1e6) / (count * callers);
      count = Math.ceil(count * Math.min(10, roundMs / tookMs));
    }
  };
}

async function timeCase(title) {
  const entrants = Object.keys(poolsFor(everything[title])).map((name) => {
    const worker = new Worker(__filename, { workerData: { title, name } });
    return { name, worker, best: Infinity, spentMs: 0 };
  });
  for (let round = 0; round < plan.rounds; round++) {
    // Some peers take many seconds over a long queue, and one such round says enough.
    for (const entrant of entrants.filter(({ spentMs }) => spentMs < MOST_MS_FOR_ONE)) {
      const start = performance.now();
      entrant.worker.postMessage('round');
      const [nanoseconds] = await once(entrant.worker, 'message');
      entrant.best = Math.min(entrant.best, nanoseconds);
      entrant.spentMs += performance.now() - start;
    }
  }
  for (const { name, worker, best } of entrants) {
    await worker.terminate();
    if (best < Infinity) console.log(['Node', title, name, best.toFixed(1)].join('\t'));
  }
}

async function main() {
  if (!plan) throw new Error(`BENCH must be one of: ${Object.keys(PLANS).join(', ')}`);
  const only = process.argv[2] ?? '';
  for (const title of Object.keys(plan.cases)) if (title.includes(only)) await timeCase(title);
}

if (isMainThread) {
  main();
} else {
  const timeRound = prepare(workerData.title, workerData.name);
  parentPort.on('message', async () => parentPort.postMessage((await timeRound?.()) ?? Infinity));
}
