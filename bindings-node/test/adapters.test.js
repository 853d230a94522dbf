'use strict';
// The adapters that need no server. tests/databases/node has the rest.
const assert = require('node:assert/strict');
const { test } = require('node:test');
const { MeterProvider, MetricReader } = require('@opentelemetry/sdk-metrics');
const millpond = require('millpond');
const { connectionPool } = require('millpond/knex');
const { instrument } = require('millpond/otel');
const pg = require('millpond/pg');
const { factory, poolFor, sleep } = require('./support/fakes');

class Reader extends MetricReader {
  async onShutdown() {}
  async onForceFlush() {}

  /** Each point's value, by metric, unit and attributes. */
  async read() {
    const { resourceMetrics, errors } = await this.collect();
    assert.deepEqual(errors, []);
    const points = resourceMetrics.scopeMetrics[0].metrics.flatMap(({ descriptor, dataPoints }) =>
      dataPoints.map(({ attributes, value }) => {
        const labels = Object.entries(attributes).map((pair) => pair.join('='));
        const key = [descriptor.name, descriptor.unit, ...labels].join(' ');
        return [key.replaceAll('db.client.connection.', '~'), value];
      }),
    );
    return Object.fromEntries(points);
  }
}

function metered(source) {
  const reader = new Reader();
  const stop = instrument(source, { meterProvider: new MeterProvider({ readers: [reader] }) });
  return { reader, stop };
}

test('OpenTelemetry gets the conventional names, units and attributes', async (t) => {
  const { pool } = poolFor(t, { name: 'db', maxSize: 1, minSize: 1 });
  const { reader, stop } = metered(pool);
  await pool.use(() => sleep(20));
  const lease = pool.tryAcquire();
  await assert.rejects(pool.acquire({ timeoutMs: 1 }));
  const waiting = pool.use(() => {});
  const {
    '~create_time s ~pool.name=db': createTime,
    '~wait_time s ~pool.name=db': waitTime,
    '~use_time s ~pool.name=db': useTime,
    ...counts
  } = await reader.read();
  assert.deepEqual(counts, {
    '~count {connection} ~pool.name=db ~state=idle': 0,
    '~count {connection} ~pool.name=db ~state=used': 1,
    '~limit {connection} ~pool.name=db': 1,
    '~idle.min {connection} ~pool.name=db': 1,
    '~idle.max {connection} ~pool.name=db': 1,
    '~pending_requests {request} ~pool.name=db': 1,
    '~timeouts {timeout} ~pool.name=db': 1,
  });
  assert.deepEqual([createTime.count, waitTime.count, useTime.count], [1, 2, 1]);
  assert.ok(useTime.sum > 0.015 && useTime.sum < 15, 'in seconds');
  stop();
  lease.release();
  await waiting;
  assert.equal((await reader.read())['~use_time s ~pool.name=db'].count, 1);
});

test("the singleton's metrics follow replace", async () => {
  millpond.configure({ ...factory().hooks, name: 'old' });
  const { reader } = metered();
  millpond.replace({ ...factory().hooks, name: 'new' });
  await millpond.use(() => {});
  const points = await reader.read();
  assert.equal(points['~count {connection} ~pool.name=new ~state=idle'], 1);
  assert.equal(points['~use_time s ~pool.name=new'].count, 1);
  await millpond.close();
});

test('the knex pool releases by value, and discards what knex has given up on', async (t) => {
  const { pool, destroyed } = poolFor(t);
  const adapted = connectionPool(pool);
  const [kept, spoilt] = await Promise.all([adapted.acquire().promise, adapted.acquire().promise]);
  spoilt.__knex__disposed = new Error('timed out');
  const answers = [kept, kept, spoilt, {}].map((connection) => adapted.release(connection));
  assert.deepEqual(answers, [true, false, true, false]);
  assert.deepEqual([adapted.numFree(), adapted.numUsed(), destroyed], [1, 0, [2]]);
  assert.throws(() => connectionPool({}), millpond.ConfigError);
});

test('the pg hooks refuse what they would otherwise ignore', () => {
  assert.throws(() => pg.pool({ max: 5 }), /max is no pg.Client option/);
  assert.throws(() => pg.pool(5), /connect must be/);
  assert.throws(() => pg.pool({}, { resetSession: 'no' }), /resetSession must be/);
  assert.throws(() => pg.pool({}, { maxSzie: 5 }), /did you mean maxSize/);
});

test("the pg hooks take a class's methods and getters as options", () => {
  class Options {
    #size = 3;
    get maxSize() {
      return this.#size;
    }
    onEvent() {
      return this.#size;
    }
  }
  const { maxSize, onEvent } = pg.hooks({}, new Options());
  assert.deepEqual([maxSize, onEvent()], [3, 3]);
});
