/** Publishes a pool's figures under OpenTelemetry's `db.client.connection.*` names. */
import {
  type BatchObservableCallback,
  type MeterProvider,
  metrics,
  ValueType,
} from '@opentelemetry/api';
import millpond = require('millpond');

export interface InstrumentOptions {
  /** Defaults to the global one, which must be registered first. */
  meterProvider?: MeterProvider | undefined;
}

const PREFIX = 'db.client.connection';
/** In seconds. The SDK's own boundaries suit milliseconds. */
const BOUNDARIES = [0.0001, 0.0005, 0.001, 0.005, 0.01, 0.05, 0.1, 0.5, 1, 5, 10, 30];

/** Starts reporting on `source`, by default the singleton, and returns a function that stops it. */
export function instrument<T>(
  source: millpond.Pool<T> | Pick<typeof millpond, 'pool'> = millpond,
  { meterProvider = metrics.getMeterProvider() }: InstrumentOptions = {},
): () => void {
  const pool = (): millpond.Pool<T> => ('pool' in source ? source.pool<T>() : source);
  const named = (name = pool().name): Record<string, string> => ({ [`${PREFIX}.pool.name`]: name });
  const meter = meterProvider.getMeter('millpond');

  const level = (name: string, unit: string, description: string) =>
    meter.createObservableUpDownCounter(`${PREFIX}.${name}`, {
      unit,
      description,
      valueType: ValueType.INT,
    });
  const count = level('count', '{connection}', 'Connections, by state');
  const limit = level('limit', '{connection}', 'The cap on connections');
  const min = level('idle.min', '{connection}', 'Connections kept alive');
  const max = level('idle.max', '{connection}', 'The cap on idle connections');
  const pending = level('pending_requests', '{request}', 'Callers waiting for a connection');
  const levels = [count, limit, min, max, pending];
  const collect: BatchObservableCallback = (result) => {
    const [stats, attributes] = [pool().stats(), named()];
    result.observe(count, stats.idle, { ...attributes, [`${PREFIX}.state`]: 'idle' });
    result.observe(count, stats.inUse, { ...attributes, [`${PREFIX}.state`]: 'used' });
    result.observe(limit, stats.maxSize, attributes);
    result.observe(min, stats.minSize, attributes);
    result.observe(max, stats.maxIdle, attributes);
    result.observe(pending, stats.waiting, attributes);
  };

  const duration = (name: string, description: string) =>
    meter.createHistogram(`${PREFIX}.${name}`, {
      unit: 's',
      description,
      advice: { explicitBucketBoundaries: BOUNDARIES },
    });
  const createTime = duration('create_time', 'The time taken to make a connection');
  const waitTime = duration('wait_time', 'The time taken to get a connection from the pool');
  const useTime = duration('use_time', 'The time for which a connection was held');
  const timeouts = meter.createCounter(`${PREFIX}.timeouts`, {
    unit: '{timeout}',
    description: 'Callers whose deadline passed',
    valueType: ValueType.INT,
  });

  const unobserve = pool().observe({
    onAcquire: (waitedMs) => waitTime.record(waitedMs / 1000, named()),
    onRelease: (heldMs) => useTime.record(heldMs / 1000, named()),
    onEvent({ kind, pool: name, durationMs = 0 }) {
      if (kind === 'create') createTime.record(durationMs / 1000, named(name));
      if (kind === 'timeout') timeouts.add(1, named(name));
    },
  });
  timeouts.add(0, named());
  meter.addBatchObservableCallback(collect, levels);
  return () => {
    unobserve();
    meter.removeBatchObservableCallback(collect, levels);
  };
}
