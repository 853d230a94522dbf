'use strict';
// Builds the Rust addon and puts it where the package looks for this platform's binary.
const { spawnSync } = require('node:child_process');
const fs = require('node:fs');
const path = require('node:path');

const home = path.join(__dirname, '..');
const cargo = spawnSync(
  'cargo',
  ['build', '--release', '-p', 'millpond-node', '--message-format=json-render-diagnostics'],
  { cwd: home, encoding: 'utf8', maxBuffer: Infinity, stdio: ['ignore', 'pipe', 'inherit'] },
);
if (cargo.error) {
  console.error(`Building millpond needs Rust (https://rustup.rs): ${cargo.error.message}`);
}
if (cargo.status !== 0) process.exit(1);

const library = cargo.stdout
  .trim()
  .split('\n')
  .map((line) => JSON.parse(line))
  .filter((message) => message.target?.name === 'millpond_node')
  .flatMap((message) => message.filenames ?? [])
  .find((file) => /\.(so|dylib|dll)$/.test(file));

const addon = path.join(home, 'lib', `millpond.${process.platform}-${process.arch}.node`);
fs.mkdirSync(path.dirname(addon), { recursive: true });
// By renaming, since writing over a library crashes the processes that have it loaded.
fs.copyFileSync(library, `${addon}.new`);
fs.renameSync(`${addon}.new`, addon);
