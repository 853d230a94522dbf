'use strict';
// Talks to the servers of tests/servers/run.py.
const { once } = require('node:events');
const net = require('node:net');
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
