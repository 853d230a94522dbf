/** A drop-in for generic-pool 3.9's `createPool`. */
import { EventEmitter } from 'node:events';
import millpond = require('millpond');
import { Loans } from './loans';

export interface Factory<T> {
  create(): T | PromiseLike<T>;
  destroy(resource: T): unknown;
  validate?(resource: T): boolean | PromiseLike<boolean>;
}

export interface Options {
  max?: number | undefined;
  min?: number | undefined;
  maxWaitingClients?: number | undefined;
  testOnBorrow?: boolean | undefined;
  /** Has no effect, as in generic-pool. */
  testOnReturn?: boolean | undefined;
  acquireTimeoutMillis?: number | undefined;
  destroyTimeoutMillis?: number | undefined;
  fifo?: boolean | undefined;
  priorityRange?: number | undefined;
  autostart?: boolean | undefined;
  evictionRunIntervalMillis?: number | undefined;
  /** Has no effect: every resource that is due is evicted. */
  numTestsPerEvictionRun?: number | undefined;
  softIdleTimeoutMillis?: number | undefined;
  idleTimeoutMillis?: number | undefined;
  Promise?: PromiseConstructorLike | undefined;
}

class TimeoutError extends Error {
  override name = 'TimeoutError';
}

const LARGEST_POOL = 1_000_000;
/** It does not quote the error, which may hold a password. */
const LISTENER_THREW = "a factoryDestroyError listener threw; its error is this warning's cause";
const DONE = Promise.resolve();

/** generic-pool reads its numbers this way, so programs pass it strings from the environment. */
function whole(value: unknown): number {
  return parseInt(String(value), 10);
}

function checkFactory(factory: Factory<unknown>, validates: boolean): void {
  for (const name of ['create', 'destroy', 'validate'] as const) {
    const isNeeded = name !== 'validate' || validates || factory.validate !== undefined;
    if (isNeeded && typeof factory[name] !== 'function') {
      throw new TypeError(`factory.${name} must be a function`);
    }
  }
}

interface Eviction {
  everyMs: number;
  /** How long a resource may be idle if the pool has more than `min`, and if it has not. */
  surplusMs: number;
  limitMs: number;
}

function readEviction(options: Options): Eviction | undefined {
  const everyMs = Number(options.evictionRunIntervalMillis);
  if (!(everyMs > 0)) return undefined;
  const soft = Number(options.softIdleTimeoutMillis);
  const limitMs = Number(options.idleTimeoutMillis) || 30_000;
  return { everyMs, surplusMs: Math.max(1, soft > 0 ? Math.min(soft, limitMs) : limitMs), limitMs };
}

export class Pool<T> extends EventEmitter {
  readonly #max: number;
  readonly #min: number;
  readonly #maxWaiting: number;
  readonly #lowestPriority: number;
  readonly #destroyTimeoutMs: number;
  readonly #eviction: Eviction | undefined;
  readonly #Promise: PromiseConstructorLike | undefined;
  readonly #factory: Factory<T>;
  readonly #pool: millpond.Pool<T>;
  readonly #loans = new Loans<T>();
  /** Calls to the factory that have yet to settle. None of these promises rejects. */
  readonly #creates = new Set<Promise<unknown>>();
  readonly #destroys = new Set<Promise<unknown>>();
  readonly #started = deferred();
  #evictor: NodeJS.Timeout | undefined;
  #drained: Deferred | undefined;
  /** Acquires that have neither failed nor been released. */
  #users = 0;
  #validating = 0;
  #isStarted = false;

  constructor(factory: Factory<T>, given?: Options | null) {
    super();
    const options = given ?? {};
    const validates = options.testOnBorrow === true;
    checkFactory(factory, validates);
    this.#factory = factory;
    this.#max = Math.max(whole(options.max) || 1, 1);
    this.#min = Math.min(whole(options.min) || 0, this.#max);
    this.#maxWaiting = whole(options.maxWaitingClients);
    this.#lowestPriority = Math.max(whole(options.priorityRange) || 1, 1) - 1;
    this.#destroyTimeoutMs = whole(options.destroyTimeoutMillis);
    this.#eviction = readEviction(options);
    this.#Promise = options.Promise;
    // Whatever generic-pool does not do is turned off.
    this.#pool = new millpond.Pool({
      create: () => this.#create(),
      destroy: (resource) => this.#destroy(resource),
      validate: validates ? (resource) => this.#validate(resource) : null,
      onEvent: ({ hook, error }) => hook === 'create' && this.emit('factoryCreateError', error),
      maxSize: Math.min(this.#max, LARGEST_POOL),
      acquireTimeoutMs: whole(options.acquireTimeoutMillis) || null,
      idleOrder: options.fifo === false ? 'recent' : 'fifo',
      idleTimeoutMs: this.#eviction?.surplusMs ?? null,
      validateAfterMs: 0,
      validateEveryMs: null,
      maxLifetimeMs: null,
      createTimeoutMs: null,
      hookTimeoutMs: null,
      maxCreating: null,
      breakerThreshold: null,
      warnLeakAfterMs: null,
      traceBorrows: false,
    });
    if (options.autostart !== false) this.start();
  }

  get max(): number {
    return this.#max;
  }

  get min(): number {
    return this.#min;
  }

  get size(): number {
    const { idle, inUse, creating } = this.#pool.stats();
    return idle + inUse + creating + this.#validating;
  }

  get spareResourceCapacity(): number {
    return this.#max - this.size;
  }

  get available(): number {
    return this.#pool.stats().idle;
  }

  get borrowed(): number {
    return this.#pool.stats().inUse;
  }

  get pending(): number {
    return this.#pool.stats().waiting;
  }

  start(): void {
    if (this.#isStarted || this.#drained) return;
    this.#isStarted = true;
    this.#pool.resize({ minSize: Math.max(this.#min, 0) });
    this.#started.resolve();
    if (this.#eviction && this.#min > 0) {
      const { everyMs, limitMs } = this.#eviction;
      this.#evictor = setInterval(() => this.#replaceIdleFor(limitMs), everyMs).unref();
    }
  }

  ready(): Promise<void> {
    const open = (): Promise<void> => this.#pool.open({ timeoutMs: null });
    return this.#cast(this.#min > 0 ? this.#started.promise.then(open) : DONE);
  }

  acquire(priority?: number): Promise<T> {
    this.start();
    if (this.#drained) return this.#refuse('pool is draining and cannot accept work');
    if (this.#isQueueFull()) return this.#refuse('max waitingClients count exceeded');
    // 0 is first, and anything out of range is last.
    const rank = Number(priority) | 0;
    const place = rank < 0 ? this.#lowestPriority : Math.min(rank, this.#lowestPriority);
    this.#users++;
    const lease = this.#pool.acquire(place === 0 ? undefined : { priority: -place });
    return this.#cast(lease.then(this.#lend, this.#failToLend));
  }

  use<U>(task: (resource: T) => U | PromiseLike<U>, priority?: number): Promise<U> {
    return this.acquire(priority).then(async (resource) => {
      let hasFailed = true;
      try {
        const result = await task(resource);
        hasFailed = false;
        return result;
      } finally {
        this.#end(resource, hasFailed);
      }
    });
  }

  isBorrowedResource(resource: T): boolean {
    return this.#loans.has(resource);
  }

  release(resource: T): Promise<void> {
    return this.#end(resource, false) ? this.#cast(DONE) : this.#refuseStranger();
  }

  destroy(resource: T): Promise<void> {
    return this.#end(resource, true) ? this.#cast(DONE) : this.#refuseStranger();
  }

  drain(): Promise<void> {
    this.#drained ??= deferred();
    clearInterval(this.#evictor);
    this.#pool.resize({ minSize: 0 });
    if (this.#users === 0) this.#drained.resolve();
    return this.#cast(this.#drained.promise);
  }

  clear(): Promise<void> {
    const clear = async (): Promise<void> => {
      await Promise.all(this.#creates);
      this.#pool.retireAll();
      await Promise.all(this.#destroys);
    };
    return this.#cast(clear());
  }

  readonly #lend = (lease: millpond.Lease<T>): T => this.#loans.add(lease);

  readonly #failToLend = (cause: unknown): never => {
    this.#leave();
    if (!(cause instanceof millpond.AcquireTimeoutError)) throw cause;
    throw new TimeoutError('ResourceRequest timed out', { cause });
  };

  #end(resource: T, discards: boolean): boolean {
    const lease = this.#loans.take(resource);
    if (lease === undefined) return false;
    void (discards ? lease.discard() : lease.release());
    this.#leave();
    return true;
  }

  /** The pool's own idle timeout stops at `minSize`, so this lifts that for a moment. */
  #replaceIdleFor(limitMs: number): void {
    const isDue = ({ state, lastUseMs, ageMs }: millpond.ResourceInfo): boolean =>
      state === 'idle' && (lastUseMs ?? ageMs) > limitMs;
    if (!this.#pool.snapshot().some(isDue)) return;
    this.#pool.resize({ minSize: 0 });
    if (!this.#drained) this.#pool.resize({ minSize: this.#min });
  }

  #leave(): void {
    if (--this.#users === 0) this.#drained?.resolve();
  }

  /** Unlike `maxWaiters`, this limit counts the callers whose resources are being made. */
  #isQueueFull(): boolean {
    if (Number.isNaN(this.#maxWaiting)) return false;
    return this.pending >= this.#maxWaiting && this.available === 0 && this.size >= this.#max;
  }

  /** Always a promise, so that `size` counts a new resource at once and `available` does not. */
  #create(): Promise<T> {
    const created = Promise.resolve(this.#factory.create());
    track(this.#creates, Promise.allSettled([created]));
    return created;
  }

  async #validate(resource: T): Promise<boolean> {
    this.#validating++;
    try {
      return (await this.#factory.validate?.(resource)) !== false;
    } finally {
      this.#validating--;
    }
  }

  /** Returns at once, since in generic-pool a resource that is being destroyed takes up no room. */
  #destroy(resource: T): void {
    let timer: NodeJS.Timeout | undefined;
    const destroyed = new Promise((resolve, reject) => {
      if (this.#destroyTimeoutMs > 0) {
        const timeOut = (): void => reject(new Error('destroy timed out'));
        timer = setTimeout(timeOut, this.#destroyTimeoutMs).unref();
      }
      Promise.resolve(this.#factory.destroy(resource)).then(resolve, reject);
    });
    const reported = destroyed.catch((error: unknown) => this.emit('factoryDestroyError', error));
    track(
      this.#destroys,
      reported
        .catch((cause: unknown) => process.emitWarning(new Error(LISTENER_THREW, { cause })))
        .finally(() => clearTimeout(timer)),
    );
  }

  #refuseStranger(): Promise<never> {
    return this.#refuse('Resource not currently part of this pool');
  }

  #refuse(message: string): Promise<never> {
    return this.#cast(Promise.reject(new Error(message)));
  }

  #cast<V>(promise: Promise<V>): Promise<V> {
    if (!this.#Promise) return promise;
    return new this.#Promise<V>((resolve, reject) => promise.then(resolve, reject)) as Promise<V>;
  }
}

interface Deferred {
  promise: Promise<void>;
  resolve: () => void;
}

function deferred(): Deferred {
  let resolve!: () => void;
  const promise = new Promise<void>((settle) => (resolve = settle));
  return { promise, resolve };
}

function track(pending: Set<Promise<unknown>>, promise: Promise<unknown>): void {
  pending.add(promise);
  void promise.then(() => pending.delete(promise));
}

export function createPool<T>(factory: Factory<T>, options?: Options): Pool<T> {
  return new Pool(factory, options);
}

// For compilers that would give generic-pool's whole module as its default.
export default { createPool, Pool };
