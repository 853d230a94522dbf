'use strict';
// millpond's rows of the fault table, with shorter waits.
const assert = require('node:assert/strict');
const { test } = require('node:test');
const { contenders } = require('./contenders');
const { hangs, quick, slow } = require('./faults');

const ours = (options) => (size, timeoutMs) => contenders.millpond({ size, timeoutMs, options });

test('after a restart, no dead connection is lent', async () => {
  assert.equal((await quick.restart(ours())).dead, 0);
});

test('an outage is ridden out with few connects', async () => {
  const { lateMs, attempts, text } = await quick.outage(ours(), 1000);
  assert.ok(lateMs < 5000 && attempts > 0 && attempts < 60, text);
});

test('refused callers see the cause, after few connects', async () => {
  const { attempts, isShown, text } = await quick.refused(ours());
  assert.ok(isShown && attempts > 0 && attempts <= 12, text);
});

for (const [fault, play] of Object.entries(hangs)) {
  test(`when ${fault}, callers return and the capacity comes back`, async () => {
    const pools = ours({ createTimeoutMs: 2000, hookTimeoutMs: 1000 });
    const { endedMs, lentHung, isBack, text } = await play(pools, 20_000);
    assert.ok(endedMs >= 295 && !lentHung && isBack, text);
  });
}

test('a late second release changes nothing', async () => {
  assert.equal((await quick['second-release'](ours())).lentTwice, false);
});

test('a forgotten release has its site named', async () => {
  assert.equal((await quick['forgotten-release'](ours())).isNamed, true);
});

test('under overload, most answers are in time', async () => {
  const { shareOfServed, text } = await quick.overload(ours(), 2000);
  assert.ok(shareOfServed > 0.5, text);
});

test('a connection limit fails nobody', async () => {
  assert.equal((await slow['connection-limit'](ours(), 1.1)).served, 12);
});

test('a wrong password is shown, and costs one login', async () => {
  const { logins, isShown, text } = await slow['wrong-password'](ours(), 1000);
  assert.ok(isShown && logins === 1, text);
});

test('a forgetful NAT costs a new connection', async () => {
  const { isServed, text } = await slow['forgetful-nat'](ours());
  assert.ok(isServed, text);
});

test('a demoted primary fails one write', async () => {
  assert.equal((await slow['demoted-primary'](ours())).served, 19);
});
