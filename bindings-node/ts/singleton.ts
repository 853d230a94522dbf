/** This worker's own pool, with the methods of `Pool` as plain functions. */
import { ConfigError, toError } from './errors';
import { addon } from './native';
import { readFlag } from './options';
import { handOver, Pool } from './pool';
import type * as Types from './types';

let current: Pool<unknown> | undefined;

function unconfigured(): Error {
  return toError(addon.unconfigured());
}

function toPool<T>(source: Types.PoolOptions<T> | Pool<T>): Pool<T> {
  if (source instanceof Pool) {
    if (!source.closed) return source;
    throw new ConfigError(
      'a closed pool cannot be the singleton, and replace() closes the one that it returns; ' +
        'pass its options again',
    );
  }
  return new Pool(source, 'replace');
}

function install<T>(next: Pool<T>): Pool<T> | null {
  const old = current as Pool<T> | undefined;
  current = next as Pool<unknown>;
  if (old === undefined || old === next) return null;
  handOver(old, next);
  return old;
}

/** Makes the singleton, and returns it. Fails while an earlier one is open, unless `replace` is set. */
export function configure<T>(
  options: (Types.PoolOptions<T> & { replace?: boolean | undefined }) | Pool<T>,
): Pool<T> {
  const replaces = readFlag('replace', (options as { replace?: unknown } | undefined)?.replace);
  const next = toPool(options);
  if (!replaces && current?.closed === false) throw toError(addon.alreadyConfigured());
  install(next);
  return next;
}

/**
 * Swaps the singleton. Waiting callers move to the new pool, and the old one drains by itself. Returns
 * the old one, if any: await its `close()` to see it empty.
 */
export function replace<T>(options: Types.PoolOptions<T> | Pool<T>): Pool<unknown> | null {
  return install(toPool(options)) as Pool<unknown> | null;
}

/** The pool that is the singleton now. */
export function pool<T = unknown>(): Pool<T> {
  if (current === undefined) throw unconfigured();
  return current as Pool<T>;
}

/** See {@link Types.PoolLike.open}. */
export async function open(options?: Types.WaitOptions): Promise<void> {
  return pool().open(options);
}

/** See {@link Types.PoolLike.acquire}. */
export function acquire<T = unknown>(options?: Types.AcquireOptions): Promise<Types.Lease<T>> {
  return (current as Pool<T> | undefined)?.acquire(options) ?? Promise.reject(unconfigured());
}

/** See {@link Types.PoolLike.use}. */
export function use<T = unknown, R = unknown>(
  body: (resource: T) => Types.Awaitable<R>,
  options?: Types.AcquireOptions,
): Promise<R> {
  return (current as Pool<T> | undefined)?.use(body, options) ?? Promise.reject(unconfigured());
}

/** See {@link Types.PoolLike.tryAcquire}. */
export function tryAcquire<T = unknown>(): Types.Lease<T> | null {
  return pool<T>().tryAcquire();
}

/** See {@link Types.PoolLike.stats}. */
export function stats(): Types.Stats {
  return pool().stats();
}

/** See {@link Types.PoolLike.snapshot}. */
export function snapshot(): Types.ResourceInfo[] {
  return pool().snapshot();
}

/** See {@link Types.PoolLike.resize}. */
export function resize(sizes: number | Types.Sizes): void {
  pool().resize(sizes);
}

/** See {@link Types.PoolLike.retireAll}. */
export function retireAll(): void {
  pool().retireAll();
}

/** See {@link Pool.observe}. The observer stays when the singleton is replaced. */
export function observe(observer: Types.Observer): () => void {
  return pool().observe(observer);
}

/** See {@link Types.PoolLike.close}. The singleton can then be configured again. */
export async function close(options?: Types.WaitOptions): Promise<Types.CloseReport> {
  return pool().close(options);
}
