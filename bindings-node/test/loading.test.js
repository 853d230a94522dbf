'use strict';
// Loading the package in a bundle, under fake timers and in Deno.
const assert = require('node:assert/strict');
const { spawnSync } = require('node:child_process');
const fs = require('node:fs');
const os = require('node:os');
const path = require('node:path');
const { test } = require('node:test');
const esbuild = require('esbuild');
const { ROOT, runCleanly } = require('./support/fakes');

/** Has a loan, a timeout and an async context. */
async function borrow({ Pool }, { AsyncLocalStorage }) {
  const storage = new AsyncLocalStorage();
  const pool = new Pool({ create: () => storage.getStore() ?? 'made', destroy() {}, maxSize: 1 });
  const lease = await storage.run('a request', () => pool.acquire());
  const error = await pool.acquire({ timeoutMs: 20 }).catch((timeout) => timeout);
  console.log(lease.resource, error.name);
  await lease.release();
  await pool.close();
}
const BORROWED = 'made AcquireTimeoutError';
const PROGRAM = `
  import millpond from 'millpond';
  import hooks from 'node:async_hooks';
  (${borrow})(millpond, hooks);`;

/** A folder in which the package is installed. */
function project(t) {
  const folder = fs.mkdtempSync(path.join(os.tmpdir(), 'millpond-'));
  t.after(() => fs.rmSync(folder, { recursive: true }));
  fs.mkdirSync(path.join(folder, 'node_modules'));
  fs.symlinkSync(ROOT, path.join(folder, 'node_modules/millpond'));
  fs.writeFileSync(
    path.join(folder, 'package.json'),
    JSON.stringify({ dependencies: { millpond: `file:${ROOT}` } }),
  );
  fs.writeFileSync(path.join(folder, 'main.mjs'), PROGRAM);
  return folder;
}

for (const [format, outfile] of Object.entries({ cjs: 'bundle.cjs', esm: 'bundle.mjs' })) {
  test(`a bundle in ${format} says to make the package external, and then works`, async (t) => {
    const cwd = project(t);
    async function bundleAndRun(external) {
      const files = { absWorkingDir: cwd, entryPoints: ['main.mjs'], outfile };
      await esbuild.build({ ...files, bundle: true, platform: 'node', format, external });
      return spawnSync(process.execPath, [outfile], { cwd, encoding: 'utf8' });
    }
    assert.match((await bundleAndRun([])).stderr, /^Error: millpond .* --external:millpond/m);
    assert.equal((await bundleAndRun(['millpond'])).stdout.trim(), BORROWED);
  });
}

const LOAD = `const millpond = require('millpond');`;
const FAKE = `const clock = require('@sinonjs/fake-timers').install();`;
const BORROW = `(${borrow})(millpond, require('node:async_hooks'));`;

test('timeouts fire under fake timers that came later, and after earlier ones have gone', async () => {
  assert.equal(await runCleanly(LOAD + FAKE + BORROW), BORROWED);
  assert.equal(await runCleanly(FAKE + LOAD + 'clock.uninstall();' + BORROW), BORROWED);
});

test('a pool that could have only fake timers is refused', async () => {
  const make = `try { new millpond.Pool({ create() {}, destroy: null }) } catch (error) { console.log(String(error)) }`;
  assert.match(await runCleanly(FAKE + LOAD + make), /^ConfigError: .* load it before you install/);
});

test('Deno can borrow', (t) => {
  const cwd = project(t);
  const env = { ...process.env, DENO_DIR: cwd, DENO_NO_UPDATE_CHECK: '1', NO_COLOR: '1' };
  const flags = ['--cached-only', '--node-modules-dir=manual', '--allow-ffi', '--allow-read'];
  const command = [require.resolve('deno/bin.cjs'), 'run', ...flags, 'main.mjs'];
  const { stdout, stderr } = spawnSync(process.execPath, command, { cwd, env, encoding: 'utf8' });
  assert.equal(stdout.trim(), BORROWED, stderr);
});
