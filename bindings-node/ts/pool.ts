/** The public face of one pool. */
import { inspect } from 'node:util';
import { Operation } from './addon';
import { closeWhenCollected } from './collector';
import { beginCall, wake } from './conversation';
import { Driver } from './driver';
import { toError } from './errors';
import { toStats } from './generated';
import { callAs, currentHolder, borrowAsTask, borrowNowAsTask, newHolder } from './holders';
import { PoolLease } from './lease';
import { addon, statNumbers } from './native';
import { checkCall, readObserver, readRequest, readSizes, refuse } from './options';
import { currentSite } from './sites';
import type * as Types from './types';

async function unlessAborted<T>(
  lease: Promise<PoolLease<T>>,
  signal: AbortSignal,
): Promise<PoolLease<T>> {
  return PoolLease.unlessAborted(await lease, signal);
}

/** Closes `old` without waiting, and gives its waiters and observers to `next`. */
export let handOver: <T>(old: Pool<T>, next: Pool<T>) => void;

/** A pool of `T`. Making one starts nothing; its first use does. */
export class Pool<T> implements Types.PoolLike<T>, AsyncDisposable {
  readonly #driver: Driver<T>;

  static {
    handOver = (old, next) => {
      if (old.#driver.listeners.observers.size > 0) {
        next.#driver.listeners.inherit(old.#driver.listeners);
        next.#driver.observe();
      }
      if (old.closed) return;
      old.#driver.successor = next.#driver;
      old.#driver.tell(Operation.BeginClose);
    };
  }

  constructor(options: Types.PoolOptions<T>);
  /** @internal `ignored` names an option that is meant for the singleton. */
  constructor(options: Types.PoolOptions<T>, ignored: string);
  constructor(options: Types.PoolOptions<T>, ignored?: string) {
    this.#driver = new Driver(options, ignored, wake);
    closeWhenCollected(this, this.#driver);
  }

  get name(): string {
    return this.#driver.name;
  }

  get closed(): boolean {
    return addon.isClosed(this.#driver.id);
  }

  async open(options?: Types.WaitOptions): Promise<void> {
    await beginCall(this.#driver, Operation.Open, readRequest(options, false), 0);
  }

  acquire(options?: Types.AcquireOptions): Promise<Types.Lease<T>> {
    try {
      const lease = this.#borrow(options, currentHolder());
      if (!(lease instanceof Promise)) return Promise.resolve(lease);
      return options?.signal ? unlessAborted(lease, options.signal) : lease;
    } catch (error) {
      return Promise.reject(error);
    }
  }

  async use<R>(
    body: (resource: T) => Types.Awaitable<R>,
    options?: Types.AcquireOptions,
  ): Promise<R> {
    if (typeof body !== 'function') {
      throw refuse("use's first argument", body, 'a function that takes the resource');
    }
    const signal = options?.signal ?? undefined;
    const holder = currentHolder() || newHolder();
    const lease = PoolLease.unlessAborted(await this.#borrow(options, holder), signal);
    let ending: Operation | undefined;
    try {
      return await callAs(holder, body, lease.resource);
    } catch (error) {
      if (!signal?.aborted) ending = PoolLease.endingAfter(lease, error);
      throw error;
    } finally {
      ending ??= signal?.aborted ? Operation.ReleaseInterrupted : Operation.Release;
      const reset = PoolLease.endScope(lease, ending);
      if (reset !== undefined) await reset;
    }
  }

  /** A call with nothing to read or record is kept this short, so that V8 inlines it into its caller. */
  #borrow(
    options: Types.AcquireOptions | undefined,
    holder: number,
  ): PoolLease<T> | Promise<PoolLease<T>> {
    const isPlain = options === undefined && !this.#driver.recordsSites;
    return isPlain
      ? beginCall(this.#driver, Operation.Acquire, undefined, holder)
      : this.#borrowWith(options, holder);
  }

  #borrowWith(
    options: Types.AcquireOptions | undefined,
    holder: number,
  ): PoolLease<T> | Promise<PoolLease<T>> {
    const driver = this.#driver;
    const request = readRequest(options, true);
    if (driver.recordsSites) request.site = currentSite();
    if (!driver.traceBorrows) return beginCall(driver, Operation.Acquire, request, holder);
    return borrowAsTask<PoolLease<T>>((task) =>
      beginCall(driver, Operation.Acquire, request, task),
    );
  }

  tryAcquire(): Types.Lease<T> | null {
    const driver = this.#driver;
    const request = driver.recordsSites
      ? { ...readRequest({}, true), site: currentSite() }
      : undefined;
    const borrow = (holder: number) =>
      beginCall(driver, Operation.TryAcquire, request, holder) as PoolLease<T> | null;
    return driver.traceBorrows ? borrowNowAsTask(borrow) : borrow(currentHolder());
  }

  stats(): Types.Stats {
    this.#driver.perform(Operation.Stats);
    return toStats(statNumbers);
  }

  snapshot(): Types.ResourceInfo[] {
    return addon.snapshot(this.#driver.id);
  }

  resize(sizes: number | Types.Sizes): void {
    const failure = addon.resize(this.#driver.id, ...readSizes(sizes));
    // That left its effects with the engine, and an early tick collects them.
    this.#driver.tick();
    if (failure) throw toError(failure);
  }

  retireAll(): void {
    this.#driver.tell(Operation.RetireAll);
  }

  /** Adds an observer, and returns a function that removes it. */
  observe(observer: Types.Observer): () => void {
    const stop = this.#driver.listeners.observe(readObserver(observer));
    this.#driver.observe();
    return stop;
  }

  async close(options?: Types.WaitOptions): Promise<Types.CloseReport> {
    const driver = this.#driver;
    const request = readRequest(options, false);
    checkCall(request.timeoutMs);
    const caller = driver.resources.find((resource) => resource?.isCaller(request.signal))?.call;
    driver.tell(Operation.BeginClose);
    // A hook that returns without a promise is not waiting for this call, and after this it has ended.
    await Promise.resolve();
    const operation = caller?.state === 'pending' ? Operation.CloseFromHook : Operation.Close;
    return await beginCall<T, Types.CloseReport>(driver, operation, request, 0);
  }

  async [Symbol.asyncDispose](): Promise<void> {
    await this.close();
  }

  [inspect.custom](): string {
    const { size, maxSize, inUse, waiting } = this.stats();
    const [name, closed] = [addon.plainText(this.name), this.closed];
    return `Pool ${inspect({ name, size, maxSize, inUse, waiting, closed }, { breakLength: 120 })}`;
  }
}
