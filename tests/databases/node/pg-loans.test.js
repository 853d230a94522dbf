'use strict';
// The client that a borrower gets, and what becomes of it when the loan ends.
const assert = require('node:assert/strict');
const { once } = require('node:events');
const { PassThrough, Readable } = require('node:stream');
const { text: readAll } = require('node:stream/consumers');
const { pipeline } = require('node:stream/promises');
const { before, test } = require('node:test');
const { inspect } = require('node:util');
const { Client } = require('pg');
const copy = require('pg-copy-streams');
const Cursor = require('pg-cursor');
const QueryStream = require('pg-query-stream');
const { gate } = require('../../../bindings-node/test/support/fakes');
const { admin, ask, PID, poolFor, row, send, sessions, until } = require('./clients');

const STALE = { name: 'StaleLeaseError' };
const INSERT = 'insert into node_loans values (1)';
const MANY = 'insert into node_loans select generate_series(1, 100000) returning n';
const committed = async () => Number(await admin('select count(*) from node_loans'));

before(() => admin('create table node_loans (n int)'));

class Shop extends Client {
  #table = 'node_loans';
  get table() {
    return this.#table;
  }
  async insertAfter(promise) {
    await promise;
    return this.query(`insert into ${this.#table} values (1)`);
  }
}

test('a borrower gets a client of its class, which refuses all use afterwards', async (t) => {
  const pool = poolFor(t, () => new Shop());
  const [client, query] = await pool.use(async (it) => {
    assert.ok(it instanceof Shop && it instanceof Client && 'processID' in it);
    assert.deepEqual(
      [it.table, it.escapeLiteral("'"), [it.processID]],
      ['node_loans', "''''", await row(it, PID)],
    );
    assert.equal(it.on('notice', assert.fail), it);
    return [it, it.query];
  });
  await pool.use(async (next) => {
    for (const late of [client.query('select 1'), query('select 1'), client.end()])
      await assert.rejects(late, STALE);
    assert.equal((await new Promise((done) => client.query('select 1', done))).name, STALE.name);
    await assert.rejects(client.query(new QueryStream('select 1')).toArray(), STALE);
    assert.throws(() => client.connection, STALE);
    assert.throws(() => client.setTypeParser(23, String), STALE);
    assert.throws(() => client.on('notice', assert.fail), STALE);
    client.off('notice', assert.fail);
    assert.match(inspect(client), /Shop/);
    assert.deepEqual(await row(next, 'select 1'), [1]);
  });
  assert.equal(pool.stats().created, 1);
});

test('cursors, streams and COPY work, and keep the connection', async (t) => {
  const pool = poolFor(t);
  await pool.use(async (client) => {
    await client.query('create temp table copied (n int)');
    await pipeline(
      Readable.from(['1\n', '2\n']),
      client.query(copy.from('copy copied from stdin')),
    );
    assert.equal(await readAll(client.query(copy.to('copy copied to stdout'))), '1\n2\n');
    const cursor = client.query(new Cursor('table copied'));
    assert.deepEqual(await cursor.read(1), [{ n: 1 }]);
    await cursor.close();
    assert.deepEqual(await client.query(new QueryStream('table copied')).toArray(), [
      { n: 1 },
      { n: 2 },
    ]);
  });
  await send(pool, 'select 1');
  assert.equal(pool.stats().created, 1);
});

for (const resetSession of [true, false]) {
  test(`with resetSession ${resetSession}, what a borrower adds to its client ends with the loan`, async (t) => {
    const heard = [];
    const listen = (who, client) =>
      client
        .on('notice', ({ message }) => heard.push(`${who} ${message}`))
        .once('notification', ({ payload }) => heard.push(`${who} ${payload}`));
    const pool = poolFor(t, () => listen('connect', new Client()), { resetSession });
    await pool.use(async (client) => {
      listen('first', client.removeAllListeners()).setTypeParser(23, String);
      assert.deepEqual(await row(client, 'select 1'), ['1']);
      Object.assign(client, { tenant: 'first', query: assert.fail });
    });
    await pool.use(async (client) => {
      await listen('next', client).query(
        "do $$ begin raise notice 'one'; end $$; listen news; notify news, 'two'",
      );
      assert.deepEqual([await row(client, 'select 1'), client.tenant], [[1], undefined]);
    });
    assert.deepEqual(heard, ['connect one', 'next one', 'connect two', 'next two']);
  });
}

test('a branch that outlives its failed transaction commits nothing', async (t) => {
  const pool = poolFor(t);
  for (const pause of [() => {}, () => admin('select 1')]) {
    let branch;
    async function insertMany(client) {
      await pause();
      for (let n = 0; n < 8; n++) await client.query(INSERT);
      await client.query('commit');
    }
    const body = async (client) => {
      await client.query('begin');
      await Promise.all([
        (branch = insertMany(client)),
        new Promise(setImmediate).then(() => assert.fail('invalid')),
      ]);
    };
    await assert.rejects(pool.use(body), /invalid/);
    await assert.rejects(branch);
    await send(pool, 'commit');
    assert.equal(await committed(), 0);
  }
});

/** Each leaves work unfinished, and may return a function that tries to finish it after the loan. */
const UNFINISHED = {
  'a running query': (client) => void client.query(`select pg_sleep(60); ${INSERT}`),
  async 'a queued commit'(client) {
    await client.query(`begin; ${INSERT}`);
    client.query('select 1');
    client.query('commit');
  },
  'a Query with no listener': (client) =>
    void client.query(new Client.Query('select pg_sleep(60)')),
  async 'a half-read cursor'(client) {
    const cursor = client.query(new Cursor(MANY));
    await cursor.read(1);
    return () => void cursor.close();
  },
  'a cursor in a long read'(client) {
    const reading = client.query(new Cursor('select pg_sleep(60)')).read(1);
    return () => assert.rejects(reading);
  },
  async 'a piped stream'(client) {
    await once(
      client.query(new QueryStream(MANY)).pipe(new PassThrough({ objectMode: true })),
      'readable',
    );
  },
  async 'a stream that is still read'(client) {
    const rows = client.query(new QueryStream(MANY))[Symbol.asyncIterator]();
    await rows.next();
    return () => assert.rejects(Readable.from(rows).toArray(), STALE);
  },
  async 'half a COPY TO'(client) {
    await once(
      client.query(copy.to('copy (select generate_series(1, 5000000)) to stdout')),
      'readable',
    );
  },
  async 'half a COPY FROM'(client) {
    const stream = client.query(copy.from('copy node_loans from stdin'));
    await new Promise((written) => stream.write('1\n', written));
    return () => void stream.end();
  },
  "a subclass's method"(client) {
    const { opened, open } = gate();
    const inserting = client.insertAfter(opened);
    return () => (open(), assert.rejects(inserting));
  },
  'a query on a client that it ended'(client) {
    client.query('select pg_sleep(60)').catch(() => {});
    return admin('select 1').then(() => void client.end());
  },
};

for (const [work, leave] of Object.entries(UNFINISHED)) {
  test(`a loan that leaves ${work} is replaced, and commits nothing`, async (t) => {
    const pool = poolFor(t, () => new Shop({ application_name: 'unfinished' }), {
      hookTimeoutMs: 60_000,
    });
    const finish = await pool.use(leave);
    await finish?.();
    assert.deepEqual(await ask(pool, 'select now() = statement_timestamp()'), [true]);
    assert.deepEqual([pool.stats().created, await committed()], [2, 0]);
    await until(async () => (await sessions('unfinished')) === 1);
  });
}

test('a query that nobody awaited is reported', async (t) => {
  const pool = poolFor(t);
  await pool.use((client) => void client.query('select pg_sleep(60)'));
  assert.match(pool.events[0].message, /query still running, which is cancelled/);
});

test('a client that its borrower ended is replaced', async (t) => {
  const pool = poolFor(t);
  await pool.use((client) => void client.end());
  assert.deepEqual([await ask(pool, 'select 1'), pool.stats().created], [[1], 2]);
});

test('errors that leave the client in step keep the connection', async (t) => {
  const pool = poolFor(t);
  const pid = await ask(pool, PID);
  for (const [text, code] of [
    ['select 1 / 0', '22012'],
    ["select 'timeout'::int", '22P02'],
    ['begin; set local statement_timeout = 20; select pg_sleep(60)', '57014'],
  ]) {
    await assert.rejects(send(pool, text), { code });
    assert.deepEqual(await ask(pool, PID), pid);
  }
  await assert.rejects(pool.use(() => assert.fail(new DOMException('elsewhere', 'TimeoutError'))));
  assert.deepEqual([await ask(pool, PID), pool.events], [pid, []]);
});

test("a user's keepOn can discard as well", async (t) => {
  const pool = poolFor(t, {}, { keepOn: ({ code }) => code !== '22012' });
  const pid = await ask(pool, PID);
  await assert.rejects(send(pool, 'select 1 / 0'));
  assert.notDeepEqual(await ask(pool, PID), pid);
});
