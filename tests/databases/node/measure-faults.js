'use strict';
// Prints Node's rows of the fault table. Each contender has a process and a server of its own.
const { execFile } = require('node:child_process');
const path = require('node:path');
const { promisify } = require('node:util');
const { contenders, modesOf } = require('./contenders');

const RUN = path.join(__dirname, '../../servers/run.py');

async function play(group, name, mode) {
  const validating = mode === 'validating';
  const make = (size, timeoutMs) => contenders[name]({ size, timeoutMs, validating });
  for (const [fault, measure] of Object.entries(require('./faults')[group])) {
    console.log([fault, 'Node', name, mode, (await measure(make)).text].join('\t'));
  }
  // Some peers leave timers and sockets that never end.
  process.exit(0);
}

async function playApart(...entry) {
  const command = [RUN, process.execPath, __filename, ...entry];
  process.stdout.write((await promisify(execFile)('python3', command)).stdout);
}

async function main() {
  const entries = Object.keys(contenders).flatMap((name) => modesOf(name).map((it) => [name, it]));
  for (const entry of entries) await playApart('quick', ...entry);
  // These are nearly all waiting, so they can share the machine.
  for (const group of ['hangs', 'slow']) {
    await Promise.all(entries.map((entry) => playApart(group, ...entry)));
  }
}

if (process.argv.length > 2) play(...process.argv.slice(2));
else main();
