/** The public face of one pool. */
import { inspect } from 'node:util';
import * as borrowing from './borrowing';
import { Driver } from './driver';
import { toError } from './errors';
import { close, open } from './lifecycle';
import { addon, operations } from './native';
import { readObserver, readSizes } from './options';
import { readStats } from './stats';
import type * as Types from './types';

const { acquire, tryAcquire, use } = borrowing;

/** Closes `old` without waiting, and gives its waiters and observers to `next`. */
export let handOver: <T>(old: Pool<T>, next: Pool<T>) => void;

/** A pool of `T`. Making one starts nothing; its first use does. */
export class Pool<T> implements Types.PoolLike<T>, AsyncDisposable {
  readonly #driver: Driver<T>;

  static {
    handOver = (old, next) => {
      next.#driver.listeners.inherit(old.#driver.listeners);
      if (old.closed) return;
      old.#driver.successor = next.#driver;
      old.#driver.perform(operations.beginClose);
    };
  }

  constructor(options: Types.PoolOptions<T>);
  /** @internal `ignored` names an option that is meant for the singleton. */
  constructor(options: Types.PoolOptions<T>, ignored: string);
  constructor(options: Types.PoolOptions<T>, ignored?: string) {
    this.#driver = new Driver(options, ignored);
  }

  get name(): string {
    return this.#driver.name;
  }

  get closed(): boolean {
    return addon.isClosed(this.#driver.id);
  }

  open(options?: Types.WaitOptions): Promise<void> {
    return open(this.#driver, options);
  }

  acquire(options?: Types.AcquireOptions): Promise<Types.Lease<T>> {
    return acquire(this.#driver, options);
  }

  use<R>(body: (resource: T) => Types.Awaitable<R>, options?: Types.AcquireOptions): Promise<R> {
    return use(this.#driver, body, options);
  }

  tryAcquire(): Types.Lease<T> | null {
    return tryAcquire(this.#driver);
  }

  stats(): Types.Stats {
    return readStats(this.#driver.id);
  }

  snapshot(): Types.ResourceInfo[] {
    return addon.snapshot(this.#driver.id);
  }

  resize(sizes: number | Types.Sizes): void {
    const failure = addon.resize(this.#driver.id, ...readSizes(sizes));
    this.#driver.carryOutAll();
    if (failure) throw toError(failure);
  }

  retireAll(): void {
    this.#driver.perform(operations.retireAll);
  }

  /** Adds an observer, and returns a function that removes it. */
  observe(observer: Types.Observer): () => void {
    return this.#driver.listeners.observe(readObserver(observer));
  }

  close(options?: Types.WaitOptions): Promise<Types.CloseReport> {
    return close(this.#driver, options);
  }

  async [Symbol.asyncDispose](): Promise<void> {
    await this.close();
  }

  [inspect.custom](): string {
    const { size, maxSize, inUse, waiting } = this.stats();
    const { name, closed } = this;
    return `Pool ${inspect({ name, size, maxSize, inUse, waiting, closed }, { breakLength: 120 })}`;
  }
}
