'use strict';
// Makes a test of each JavaScript block in some pages of the manual.
const assert = require('node:assert/strict');
const { execFileSync } = require('node:child_process');
const fs = require('node:fs');
const path = require('node:path');
const { test } = require('node:test');
const { ROOT, runCleanly } = require('./fakes');

/** Node 20 cannot parse `using`, so there the block is compiled first, as its users would have it. */
function lower(source) {
  fs.mkdirSync(path.join(ROOT, 'build'), { recursive: true });
  const folder = fs.mkdtempSync(path.join(ROOT, 'build/example-'));
  try {
    fs.writeFileSync(path.join(folder, 'example.mts'), source);
    const flags = ['--ignoreConfig', '--noCheck', '--target', 'es2022', '--module', 'node16'];
    const tsc = path.join(ROOT, 'node_modules/typescript/bin/tsc');
    execFileSync(process.execPath, [tsc, ...flags, 'example.mts'], { cwd: folder });
    return fs.readFileSync(path.join(folder, 'example.mjs'), 'utf8');
  } finally {
    fs.rmSync(folder, { recursive: true });
  }
}

/** A block must succeed in silence, and print what its `// prints: ` comments say. */
async function check(language, block) {
  const isOldNode = parseInt(process.versions.node, 10) < 24;
  const needsCompiler = language.startsWith('t') || (isOldNode && /\busing \w+ =/.test(block));
  const source = needsCompiler ? lower(block) : block;
  const isModule = /^import /m.test(source);
  const program = isModule ? source : `(async () => {${source}})()`;
  const printed = await runCleanly(program, { flags: isModule ? ['--input-type=module'] : [] });
  for (const [, promised] of block.matchAll(/\/\/ prints: (.*)/g)) {
    assert.ok(printed.includes(promised), `"${promised}" is not in "${printed}"`);
  }
}

exports.testExamples = (pages) => {
  const blocks = pages.flatMap((page) => {
    const text = fs.readFileSync(path.resolve(ROOT, page), 'utf8');
    const fences = text.matchAll(/^```(js|javascript|ts|typescript)\n(.*?)^```/gms);
    return Array.from(fences, (fence, index) => [
      `${page}, example ${index + 1}`,
      fence[1],
      fence[2],
    ]);
  });
  test('the pages have examples', () => assert.notEqual(blocks.length, 0));
  for (const [title, language, block] of blocks) test(title, () => check(language, block));
};
