'use strict';
// Talks to the servers of tests/servers/run.py.
const { spawn } = require('node:child_process');
const { once } = require('node:events');
const net = require('node:net');
const path = require('node:path');
const readline = require('node:readline');

if (!process.env.MILLPOND_CONTROL_PORT) throw new Error('run this under tests/servers/run.py');

/** Sends each command to the fault proxy, and returns the last answer. */
exports.control = async (...commands) => {
  const socket = net.connect(Number(process.env.MILLPOND_CONTROL_PORT), '127.0.0.1');
  const lines = readline.createInterface(socket);
  let answer;
  for (const command of commands) {
    socket.write(`${command}\n`);
    [answer] = await once(lines, 'line');
  }
  socket.destroy();
  return answer;
};

const BOUNCER = `
import os, sys
from daemons import PgBouncer
with PgBouncer(int(os.environ["MILLPOND_DIRECT_PORT"]), 1, sys.argv[1]) as bouncer:
    print(bouncer.port, flush=True)
    sys.stdin.read()
`;

/** Runs PgBouncer, with one session for each database, until the test ends. Returns its port. */
exports.startBouncer = async (t, mode = 'transaction') => {
  const cwd = path.join(__dirname, '../../servers');
  const python = spawn('python3', ['-c', BOUNCER, mode], {
    cwd,
    stdio: ['pipe', 'pipe', 'inherit'],
  });
  const exited = once(python, 'exit');
  t.after(() => (python.stdin.end(), exited));
  const [port] = await Promise.race([
    once(readline.createInterface(python.stdout), 'line'),
    exited,
  ]);
  if (typeof port !== 'string') throw new Error('PgBouncer did not start');
  return Number(port);
};
