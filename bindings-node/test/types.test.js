'use strict';
const assert = require('node:assert/strict');
const { spawnSync } = require('node:child_process');
const path = require('node:path');
const { test } = require('node:test');
const { ROOT } = require('./support/fakes');

test("a TypeScript user's program compiles, and its mistakes do not", () => {
  const tsc = path.join(ROOT, 'node_modules/typescript/bin/tsc');
  const project = path.join(__dirname, 'types');
  const { status, stdout } = spawnSync(process.execPath, [tsc, '-p', project], {
    encoding: 'utf8',
  });
  assert.deepEqual({ status, stdout }, { status: 0, stdout: '' });
});
