'use strict';
// Plays the shared scenarios through Pool. tests/scenarios/README.md defines their steps.
const assert = require('node:assert/strict');
const fs = require('node:fs');
const path = require('node:path');
const { test } = require('node:test');
const millpond = require('millpond');
const { ROOT, sleep, until } = require('./support/fakes');
const { camel, ScriptedFactory } = require('./support/scripted-factory');

const ERRORS = {
  timeout: millpond.AcquireTimeoutError,
  queue_full: millpond.QueueFullError,
  unavailable: millpond.UnavailableError,
  closed: millpond.PoolClosedError,
};

function toOptions(pairs) {
  const value = (text) => (text === 'none' ? null : Number.isNaN(+text) ? text : +text);
  const entries = pairs.map((pair) => pair.split(/=(.*)/));
  return Object.fromEntries(entries.map(([key, text]) => [camel(key), value(text)]));
}

function checkError(error, kind, pairs) {
  assert.ok(error instanceof ERRORS[kind], `expected ${kind}, got ${error}`);
  for (const [key, text] of Object.entries(toOptions(pairs))) {
    const { message } = { says: error, cause: error.cause }[key];
    assert.ok(message.includes(String(text).replaceAll('+', ' ')), message);
  }
}

function checkResource(resource, pairs) {
  const { resource: exactly = resource, above = -1, ...unknown } = toOptions(pairs);
  assert.deepEqual(unknown, {});
  assert.equal(resource, exactly);
  assert.ok(resource > above, `${resource} is not above ${above}`);
}

/** The steps of one scenario, by verb, and its last check. */
function stage() {
  const factory = new ScriptedFactory();
  const calls = new Map();
  const leases = new Map();
  let pool;

  function take(name, lease) {
    factory.hold(lease.resource);
    leases.set(name, lease);
    return lease.resource;
  }

  function end(name, how) {
    const lease = leases.get(name);
    if (!lease.released) factory.letGo(lease.resource);
    return lease[how]();
  }

  function unmet(conditions) {
    const stats = pool.stats();
    return conditions.flatMap((condition) => {
      const [, name, sign, wanted] = /^([\w.]+)(<=|>=|=)(\d+)$/.exec(condition);
      const unseen = /^(calls|event)\./.test(name) ? 0 : undefined;
      const count = Number(stats[camel(name)] ?? factory.counters[name] ?? unseen);
      const holds = { '=': count === +wanted, '<=': count <= wanted, '>=': count >= wanted }[sign];
      return holds ? [] : [`${condition}, but it is ${count}`];
    });
  }

  const steps = {
    hook: (name, ...behaviours) => factory.script(name, behaviours),
    pool: (...pairs) =>
      void (pool = new millpond.Pool({ ...factory.hooks(), ...toOptions(pairs) })),
    start(name, ...pairs) {
      const lent = pool.acquire(pairs.length > 0 ? toOptions(pairs) : undefined);
      calls.set(name, Promise.allSettled([lent.then((lease) => take(name, lease))]));
    },
    async got(name, ...pairs) {
      const [{ value, reason }] = await calls.get(name);
      assert.ifError(reason);
      checkResource(value, pairs);
    },
    acquire(name, ...pairs) {
      const isCheck = (pair) => /^(resource|above)=/.test(pair);
      steps.start(name, ...pairs.filter((pair) => !isCheck(pair)));
      return steps.got(name, ...pairs.filter(isCheck));
    },
    failed: async (name, kind, ...pairs) =>
      checkError((await calls.get(name))[0].reason, kind, pairs),
    try(name, ...pairs) {
      const lease = pool.tryAcquire();
      checkResource(lease && take(name, lease), pairs);
    },
    release: (name) => end(name, 'release'),
    discard: (name) => end(name, 'discard'),
    start_release: (name) => void end(name, 'release'),
    async scope(ending, ...pairs) {
      const controller = new AbortController();
      const interrupted = new DOMException('stop', 'AbortError');
      const thrown = { clean: null, error: new Error('failed'), interrupted }[ending];
      const body = async (resource) => {
        factory.hold(resource);
        factory.letGo(resource);
        checkResource(resource, pairs);
        if (thrown === interrupted) controller.abort(thrown);
        if (thrown) throw thrown;
        return null;
      };
      assert.equal(
        await pool.use(body, { signal: controller.signal }).catch((error) => error),
        thrown,
      );
    },
    async open(kind, ...pairs) {
      if (kind === 'ok') await pool.open();
      else checkError(await pool.open().catch((error) => error), kind, pairs);
    },
    resize: (size) => pool.resize(+size),
    retire_all: () => pool.retireAll(),
    start_close: (name, ...pairs) => void calls.set(name, pool.close(toOptions(pairs))),
    async closed(name, ...pairs) {
      assert.deepEqual({ outstanding: (await calls.get(name)).outstanding }, toOptions(pairs));
    },
    check: (...conditions) => assert.deepEqual(unmet(conditions), []),
    await: (...conditions) =>
      until(
        () => unmet(conditions).length === 0,
        () => unmet(conditions),
      ),
    sleep: (milliseconds) => sleep(+milliseconds),
    lift: () => factory.lift(),
  };

  async function acquireOnceAvailable() {
    const lease = await pool.acquire({ timeoutMs: 10_000 }).catch((error) => {
      checkError(error, 'unavailable', []);
      return sleep(20);
    });
    return lease ?? acquireOnceAvailable();
  }

  async function checkWhole() {
    factory.heal();
    await until(() => {
      for (const name of leases.keys()) end(name, 'release');
      return unmet(['in_use=0', 'waiting=0', 'stuck=0']).length === 0;
    });
    if (!pool.closed) {
      const names = Array.from({ length: pool.stats().maxSize }, (_, index) => `last ${index}`);
      for (const name of names) take(name, await acquireOnceAvailable());
      for (const name of names) await end(name, 'release');
    }
    assert.equal((await pool.close({ timeoutMs: 10_000 })).outstanding, 0);
    assert.deepEqual([...unmet(['live=0']), ...factory.violations], []);
  }

  return { steps, checkWhole };
}

function expand(line) {
  const [, times = 1, rest = line] = /^repeat (\d+) (.*)/.exec(line) ?? [];
  const rounds = Array.from({ length: times }, (_, index) => rest.replaceAll('$', index + 1));
  return rounds.flatMap((round) => round.split(';')).map((step) => step.trim());
}

const folder = path.join(ROOT, 'tests/scenarios');
const scenarios = fs
  .readdirSync(folder)
  .filter((file) => file.endsWith('.txt'))
  .flatMap((file) =>
    fs
      .readFileSync(path.join(folder, file), 'utf8')
      .split(/^scenario /m)
      .slice(1),
  );
assert.notEqual(scenarios.length, 0);

for (const scenario of scenarios) {
  const [title, ...lines] = scenario.split('\n').filter((line) => line && !line.startsWith('#'));
  test(title, async () => {
    const { steps, checkWhole } = stage();
    for (const step of lines.flatMap(expand)) {
      const [verb, ...words] = step.split(/ +/);
      try {
        await steps[verb](...words);
      } catch (cause) {
        throw new Error(`at "${step}": ${cause.message}`, { cause });
      }
    }
    await checkWhole();
  });
}
