'use strict';
// Installs the npm package outside the checkout, as its users do, and runs it there.
const assert = require('node:assert/strict');
const { execFileSync } = require('node:child_process');
const fs = require('node:fs');
const os = require('node:os');
const path = require('node:path');
const { test } = require('node:test');
const { version } = require('../../package.json');

const ROOT = path.join(__dirname, '../..');
const TARBALL = path.join(ROOT, `dist/millpond-${version}.tgz`);
const EXAMPLE = `
  millpond.configure({ create: () => 'pooled', destroy: null });
  millpond.use((resource) => console.log(resource)).then(() => millpond.close());`;

// A folder of its own, so that the copy's build never passes for the checkout's.
const target = path.resolve(ROOT, process.env.CARGO_TARGET_DIR ?? 'target', 'node-install');
const env = { ...process.env, CARGO_TARGET_DIR: target };

function run(cwd, program, ...parameters) {
  return execFileSync(program, parameters, { cwd, env, encoding: 'utf8', stdio: 'pipe' }).trim();
}

function scratch(t) {
  const folder = fs.mkdtempSync(path.join(os.tmpdir(), 'millpond-'));
  t.after(() => fs.rmSync(folder, { recursive: true }));
  return folder;
}

function install(t, source) {
  const app = scratch(t);
  fs.writeFileSync(path.join(app, 'package.json'), '{}');
  run(app, 'npm', 'install', '--no-audit', '--no-fund', '--prefer-offline', source);
  return app;
}

function checkExample(app) {
  const node = (...parameters) => run(app, process.execPath, ...parameters);
  assert.equal(node('-e', `const millpond = require('millpond'); ${EXAMPLE}`), 'pooled');
  const imports = "import * as millpond from 'millpond'; import 'millpond/generic-pool';";
  assert.equal(node('--input-type=module', '-e', imports + EXAMPLE), 'pooled');
}

test('the package has the version of the workspace', () => {
  const manifest = fs.readFileSync(path.join(ROOT, 'Cargo.toml'), 'utf8');
  assert.equal(version, /^version = "(.*)"/m.exec(manifest)[1]);
});

test('the tarball installs with no other package, and runs', (t) => {
  const app = install(t, TARBALL);
  checkExample(app);
  const installed = fs.readdirSync(path.join(app, 'node_modules'), { withFileTypes: true });
  const packages = installed.filter(({ name }) => !/^[.@]/.test(name)).map(({ name }) => name);
  assert.deepEqual(packages, ['millpond']);
});

test('on a platform that has no binary, the error says how to build one', (t) => {
  const elsewhere =
    "Object.defineProperty(process, 'arch', { value: 'mips' }); require('millpond')";
  assert.throws(
    () => run(install(t, TARBALL), process.execPath, '-e', elsewhere),
    ({ stderr }) => /no binary that loads on \w+-mips.*install Rust.*npm pack/.test(stderr),
  );
});

test('a git URL builds, installs and runs', (t) => {
  // The files as they stand, committed or not.
  const repository = scratch(t);
  const files = run(ROOT, 'git', 'ls-files', '--cached', '--others', '--exclude-standard');
  for (const file of files.split('\n').filter((name) => fs.existsSync(path.join(ROOT, name)))) {
    fs.cpSync(path.join(ROOT, file), path.join(repository, file));
  }
  run(repository, 'git', 'init');
  run(repository, 'git', 'add', '.');
  run(repository, 'git', '-c', 'user.name=test', '-c', 'user.email=', 'commit', '-m', 'Snapshot');
  checkExample(install(t, `git+file://${repository}`));
});
