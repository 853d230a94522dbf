/** The public face of one pool. */
import { inspect } from 'node:util';
import * as borrowing from './borrowing';
import { Driver } from './driver';
import { toError } from './errors';
import * as native from './native';
import { Answer, Float, Register } from './native';
import { readObserver, readRequest, readSizes, type Request } from './options';
import type * as Types from './types';
import { nextWaitId, Wait } from './wait';

const { addon, floats, operations, registers } = native;
const { acquire, tryAcquire, use } = borrowing;

/** Starts `open` or `close`, and waits for its outcome. */
function waitFor<T, V>(driver: Driver<T>, operation: () => void, request: Request): Promise<V> {
  const { signal } = request;
  registers[Register.Pool] = driver.id;
  registers[Register.Waiter] = nextWaitId();
  borrowing.setTimeoutRegisters(request);
  operation();
  if (registers[Register.Answer] === Answer.Failed) throw driver.takeFailure();
  const wait = new Wait<T, V>(driver, signal);
  const outcome = wait.outcome().finally(() => wait.end());
  driver.carryOut();
  if (signal?.aborted) wait.abort();
  return outcome;
}

function stat(index: number): number {
  return floats[Float.Stats + index];
}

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

  constructor(options: Types.PoolOptions<T>) {
    this.#driver = new Driver(options);
  }

  get name(): string {
    return this.#driver.name;
  }

  get closed(): boolean {
    return addon.isClosed(this.#driver.id);
  }

  async open(options?: Types.WaitOptions): Promise<void> {
    const request = readRequest(options, false);
    if (request.signal?.aborted) throw request.signal.reason;
    return waitFor(this.#driver, operations.open, request);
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
    registers[Register.Pool] = this.#driver.id;
    operations.stats();
    return {
      size: stat(0),
      idle: stat(1),
      inUse: stat(2),
      creating: stat(3),
      waiting: stat(4),
      stuck: stat(5),
      breakerOpen: stat(6) !== 0,
      minSize: stat(7),
      maxSize: stat(8),
      acquired: stat(9),
      waited: stat(10),
      waitTimeMs: stat(11),
      timeouts: stat(12),
      created: stat(13),
      createTimeMs: stat(14),
      createFailures: stat(15),
      destroyed: stat(16),
      leaks: stat(17),
    };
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

  async close(options?: Types.WaitOptions): Promise<Types.CloseReport> {
    return waitFor(this.#driver, operations.close, readRequest(options, false));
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
