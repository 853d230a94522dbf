'use strict';
// What the tests share: a counting factory, waiting for a condition, and running a program.
const assert = require('node:assert/strict');
const { spawn } = require('node:child_process');
const { once } = require('node:events');
const path = require('node:path');
const { text } = require('node:stream/consumers');
const { setTimeout: sleep } = require('node:timers/promises');
const { Pool } = require('millpond');

const ROOT = path.join(__dirname, '../../..');

/** Hooks that number their resources from 1, and the lists of what they made and destroyed. */
function factory() {
  const made = [];
  const destroyed = [];
  const create = async () => {
    made.push({ id: made.length + 1 });
    return made.at(-1);
  };
  const destroy = async (resource) => void destroyed.push(resource.id);
  return { made, destroyed, hooks: { create, destroy } };
}

/** A pool that must be empty, with each resource destroyed once, when it closes after the test. */
function poolFor(t, options = {}) {
  const { made, destroyed, hooks } = factory();
  const events = [];
  const pool = new Pool({ ...hooks, onEvent: (event) => events.push(event), ...options });
  t.after(async () => {
    assert.equal((await pool.close({ timeoutMs: 5000 })).outstanding, 0);
    if (!options.destroy) assert.equal(new Set(destroyed).size, destroyed.length);
    if (!options.create && !options.destroy) assert.equal(destroyed.length, made.length);
  });
  return { pool, made, destroyed, events };
}

async function until(holds, explain = () => holds.toString()) {
  const deadline = performance.now() + 10_000;
  while (!(await holds())) {
    assert.ok(performance.now() < deadline, `never came true: ${explain()}`);
    await sleep(1);
  }
}

function gate() {
  let open;
  const opened = new Promise((resolve) => (open = resolve));
  return { opened, open };
}

/** Runs source text, or a function's, in a process of its own. */
async function run(program, { flags = [], cwd = ROOT } = {}) {
  const source = typeof program === 'function' ? `(${program})()` : program;
  const { NODE_TEST_CONTEXT: _, ...env } = process.env;
  const child = spawn(process.execPath, [...flags, '-e', source], { cwd, env, timeout: 60_000 });
  const [stdout, stderr, [code]] = await Promise.all([
    text(child.stdout),
    text(child.stderr),
    once(child, 'close'),
  ]);
  return { code, stdout, stderr };
}

/** As `run`, for a program that must succeed in silence. Returns what it printed. */
async function runCleanly(program, options) {
  const { code, stdout, stderr } = await run(program, options);
  assert.deepEqual({ code, stderr }, { code: 0, stderr: '' });
  return stdout.trim();
}

module.exports = { ROOT, factory, gate, poolFor, run, runCleanly, sleep, until };
