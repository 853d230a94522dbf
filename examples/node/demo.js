'use strict';
// Hashes passwords on worker threads: first with a new worker for each request, then with a pool.
const { pbkdf2Sync } = require('node:crypto');
const { once } = require('node:events');
const { isMainThread, parentPort, Worker } = require('node:worker_threads');
const millpond = require('millpond');

const REQUESTS = 60;
const AT_ONCE = 4;

async function startWorker() {
  const worker = new Worker(__filename);
  await once(worker, 'online');
  return worker;
}

async function hash(worker, password) {
  worker.postMessage(password);
  const [digest] = await once(worker, 'message');
  return digest;
}

async function withNewWorker(password) {
  const worker = await startWorker();
  return hash(worker, password).finally(() => worker.terminate());
}

const withPool = (password) => millpond.use((worker) => hash(worker, password));

async function serve(handle) {
  const start = performance.now();
  let served = 0;
  async function caller() {
    while (served < REQUESTS) await handle(`password ${served++}`);
  }
  await Promise.all(Array.from({ length: AT_ONCE }, caller));
  return `${served} requests in ${Math.round(performance.now() - start)} ms`;
}

async function main() {
  console.log(`Node, without a pool: ${await serve(withNewWorker)}, ${REQUESTS} workers started`);

  millpond.configure({
    create: startWorker,
    destroy: (worker) => worker.terminate(),
    isBroken: (worker) => worker.threadId === -1,
    maxSize: AT_ONCE,
  });
  const served = await serve(withPool);
  console.log(`Node, with millpond:  ${served}, ${millpond.stats().created} workers started`);
  await millpond.close();
}

if (isMainThread) {
  main();
} else {
  parentPort.on('message', (password) => {
    parentPort.postMessage(pbkdf2Sync(password, 'salt', 1000, 32, 'sha256').toString('hex'));
  });
}
