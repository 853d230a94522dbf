'use strict';
// Borrows for SOAK_SECONDS among failing, slow and hanging hooks, aborts, resizes and replacements.
// Fails on a double loan, a resource not destroyed exactly once, or memory that grows.
const assert = require('node:assert/strict');
const { setImmediate: turn, setTimeout: sleep } = require('node:timers/promises');
const millpond = require('millpond');

const SECONDS = Number(process.env.SOAK_SECONDS ?? 300);
const LARGEST = 12;
const MIB = 2 ** 20;
const counts = { loans: 0, refusals: 0, made: 0, destroyed: 0 };
const expected = new Error('scripted');
const violations = [];
const chance = (odds) => Math.random() < odds;
const upTo = (most) => 1 + Math.floor(Math.random() * most);

function check(holds, what) {
  if (!holds) violations.push(what);
}

async function misbehave() {
  if (chance(0.02)) throw expected;
  if (chance(0.01)) await sleep(60);
  else if (chance(0.1)) await sleep(1);
}

/** Marks a resource as busy for the length of `work`. */
async function occupy(resource, work) {
  check(!resource.isBusy, 'a resource was in two hands at once');
  check(!resource.isDestroyed, 'a destroyed resource was used');
  resource.isBusy = true;
  try {
    return await work();
  } finally {
    resource.isBusy = false;
  }
}

function options() {
  let live = 0;
  return {
    async create() {
      check(++live <= 2 * LARGEST, 'the cap was passed');
      await misbehave().catch((error) => (live--, Promise.reject(error)));
      counts.made++;
      return { isBusy: false, isDestroyed: false };
    },
    async destroy(resource) {
      check(!resource.isBusy && !resource.isDestroyed, 'destroyed in use, or twice');
      resource.isDestroyed = true;
      await misbehave().finally(() => (live--, counts.destroyed++));
    },
    validate: (resource) => occupy(resource, misbehave),
    reset: chance(0.5) ? (resource) => occupy(resource, misbehave) : null,
    isBroken: chance(0.5) ? () => chance(0.005) : null,
    onEvent() {},
    maxSize: upTo(LARGEST),
    minSize: 1,
    maxWaiters: 40,
    maxLifetimeMs: 500,
    idleTimeoutMs: 100,
    validateAfterMs: 2,
    createTimeoutMs: 30,
    hookTimeoutMs: 30,
  };
}

async function borrowOnce() {
  const controller = chance(0.3) ? new AbortController() : undefined;
  if (chance(0.5)) turn().then(() => controller?.abort(expected));
  const request = { timeoutMs: upTo(40), priority: upTo(3), signal: controller?.signal };
  const work = (resource) => (counts.loans++, occupy(resource, chance(0.2) ? misbehave : turn));
  if (chance(0.5)) return millpond.use(work, request);
  const lease = millpond.tryAcquire() ?? (await millpond.acquire(request));
  await work(lease.resource).finally(() => (chance(0.02) ? lease.discard() : lease.release()));
  if (chance(0.1)) lease.discard();
}

async function main() {
  const end = performance.now() + SECONDS * 1000;
  const repeat = async (step) => {
    while (performance.now() < end) await step();
  };
  const refused = (error) => {
    check(error === expected || /Timeout|QueueFull|Unavailable/.test(error.name), error.stack);
    counts.refusals++;
    return sleep(1);
  };
  async function operate() {
    await sleep(50);
    if (chance(0.5)) millpond.resize(upTo(LARGEST));
    else if (chance(0.4)) millpond.retireAll();
    else millpond.replace(options());
  }
  const memory = [];
  async function weigh() {
    await sleep((SECONDS * 1000) / 10);
    gc();
    memory.push(process.memoryUsage());
  }

  millpond.configure(options());
  const callers = Array.from({ length: 50 }, () => repeat(() => borrowOnce().catch(refused)));
  await Promise.all([...callers, repeat(operate), repeat(weigh)]);
  assert.equal((await millpond.close()).outstanding, 0);
  // The replaced pools' last hooks.
  for (let tries = 0; tries < 5 || (tries < 200 && counts.destroyed < counts.made); tries++) {
    await sleep(50);
  }

  const growth = (kind) => (memory.at(-1)[kind] - memory[memory.length >> 1][kind]) / MIB;
  console.log({ ...counts, heapGrowthMiB: growth('heapUsed'), rssGrowthMiB: growth('rss') });
  assert.deepEqual(violations.slice(0, 5), []);
  assert.equal(counts.destroyed, counts.made);
  assert.ok(counts.loans > 0 && counts.refusals > 0);
  assert.ok(growth('heapUsed') < 2 && growth('rss') < 48, 'memory grew');
}

main();
