'use strict';
// Each side compiles the register layout in as constants, so each has its own copy.
const assert = require('node:assert/strict');
const fs = require('node:fs');
const path = require('node:path');
const { test } = require('node:test');

const read = (file) => fs.readFileSync(path.join(__dirname, '..', file), 'utf8');

/** Rust and TypeScript write and number an enum's members alike. */
function members(list) {
  const entries = list.replaceAll(/\/\/.*|\/\*[^]*?\*\//g, '').split(',');
  return entries.map((entry) => entry.trim()).filter(Boolean);
}

function enumsIn(source) {
  const found = source.matchAll(/ enum (\w+) \{([^}]*)\}/g);
  return Object.fromEntries(Array.from(found, ([, name, list]) => [name, members(list)]));
}

test('Rust and TypeScript agree on the register layout', () => {
  const rust = read('src/registers.rs');
  const endings = /const ENDINGS[^=]*=\s*\[([^\]]*)\]/.exec(rust)[1].replaceAll('Ending::', '');
  const layout = enumsIn(read('ts/native.ts'));
  assert.deepEqual(layout, { ...enumsIn(rust), Ending: members(endings) });
  assert.deepEqual(Object.keys(layout), ['Register', 'Float', 'Answer', 'Effect', 'Ending']);
});
