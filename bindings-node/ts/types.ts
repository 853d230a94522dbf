/** The public types. docs/options.md describes each option, count and event. */
import type { CloseReport, Holder, ResourceInfo } from './addon';
import type { EngineOptions, EventKind, Stats } from './generated';

export type { CloseReport, Holder, ResourceInfo, Stats };

export type Awaitable<T> = T | PromiseLike<T>;

/** The last argument of `create`, `destroy`, `validate`, `reset` and `finishReset`. */
export interface HookContext {
  /** Aborted when the hook passes its timeout. */
  readonly signal: AbortSignal;
}

export interface Hooks<T> {
  /** Makes a resource. */
  create: (context: HookContext) => Awaitable<T>;
  /** Closes a resource; `null` if there is nothing to close. */
  destroy: ((resource: T, context: HookContext) => unknown) | null;
  /** Checks a resource that is suspect or has been idle. Passes on nothing or anything truthy. */
  validate?: ((resource: T, context: HookContext) => unknown) | null | undefined;
  /**
   * Cleans a resource on each return. Fails by throwing or by returning exactly `false`. With `PENDING`
   * the release is over, and `finishReset` does the rest.
   */
  reset?: ((resource: T, context: HookContext) => unknown) | null | undefined;
  /** Ends a reset that is `PENDING`, and fails as `reset` does. The resource is not lent meanwhile. */
  finishReset?: ((resource: T, context: HookContext) => unknown) | null | undefined;
  /** Asked on each loan and return, so it must be instant and synchronous. */
  isBroken?: ((resource: T) => boolean) | null | undefined;
  /** Gives, at once, what this loan's borrower gets. The other hooks still get the resource. */
  lend?: ((resource: T) => T) | null | undefined;
  /** Called as a loan that went through `lend` ends, before any other hook. Synchronous. */
  revoke?: ((resource: T) => unknown) | null | undefined;
  /**
   * Whether the resource is reset and kept after the body of `use` has thrown `error`. Without this hook
   * any error discards it, and so does an aborted signal in any case. Synchronous.
   */
  keepOn?: ((error: unknown, resource: T) => boolean) | null | undefined;
}

/** The options that are not about a kind of resource. */
export interface Settings extends EngineOptions {
  /** Told of each event. Without it, failures and leaks go to `process.emitWarning`. */
  onEvent?: ((event: PoolEvent) => unknown) | null | undefined;
  /**
   * `true` records borrow sites from the start, and follows each holder through its promises; `false`
   * records nothing. By default sites are recorded from the first timeout or leak on.
   */
  traceBorrows?: boolean | undefined;
}

export interface PoolOptions<T> extends Hooks<T>, Settings {}

export interface WaitOptions {
  /** How long this call may wait; `null` is no limit. */
  timeoutMs?: number | null | undefined;
  /** Ends the wait, which then rejects with the signal's reason. */
  signal?: AbortSignal | null | undefined;
}

export interface AcquireOptions extends WaitOptions {
  /** Higher is served first. */
  priority?: number | undefined;
}

export interface Sizes {
  maxSize?: number | undefined;
  minSize?: number | undefined;
}

/** A stand-in for a resource, whose `close()` releases it. */
export type ResourceProxy<T> = { close(): Promise<void> } & AsyncDisposable & T;

/** The right to one resource, until it is released or discarded. Doing either again is harmless. */
export interface Lease<T> extends AsyncDisposable, Disposable {
  /** Throws `StaleLeaseError` once the loan has ended. */
  readonly resource: T;
  /** Whether the loan has ended. */
  readonly released: boolean;
  /** Gives the resource back. The promise settles when `reset` ends or times out, and never rejects. */
  release(): Promise<void>;
  /** Has the resource destroyed instead. */
  discard(): Promise<void>;
  /** A stand-in for the resource that refuses all use once the loan has ended. */
  proxy(): ResourceProxy<T>;
}

/** What a program needs of a pool. `Pool` and the module itself fit it, and so can a test's stand-in. */
export interface PoolLike<T> {
  /** Waits for `minSize` resources, at least one, and rejects with what stopped `create`. */
  open(options?: WaitOptions): Promise<void>;
  /** Borrows a resource. */
  acquire(options?: AcquireOptions): Promise<Lease<T>>;
  /** Runs `body` with a resource, and never lets the next borrower have it dirty. */
  use<R>(body: (resource: T) => Awaitable<R>, options?: AcquireOptions): Promise<R>;
  /** Borrows a resource if one is ready. Otherwise starts getting one ready, and gives `null`. */
  tryAcquire(): Lease<T> | null;
  /** The counts and totals. */
  stats(): Stats;
  /** One row for each resource, oldest first. */
  snapshot(): ResourceInfo[];
  /** Changes `maxSize`, or the sizes that are named. */
  resize(sizes: number | Sizes): void;
  /** Replaces every resource; the lent ones when they return. */
  retireAll(): void;
  /** Fails the waiters, destroys what is idle, and waits for the rest for up to 30 s by default. */
  close(options?: WaitOptions): Promise<CloseReport>;
}

export interface PoolEvent {
  kind: EventKind;
  /** The pool's name. */
  pool: string;
  /** One line of plain text. */
  message: string;
  /** For `destroy`: why, in snake case. */
  reason?: string;
  /** For `hook_failure`. */
  hook?: 'create' | 'destroy' | 'validate' | 'reset' | 'is_broken' | 'revoke' | 'keep_on';
  /** What the hook threw, if it did. */
  error?: unknown;
  /** For `create`. */
  durationMs?: number;
  /** For `leak`. */
  holder?: Holder;
}

/** Watches a pool for metrics. Unlike `onEvent`, it leaves the default warnings on. */
export interface Observer {
  onEvent?(event: PoolEvent): unknown;
  onAcquire?(waitedMs: number): unknown;
  onRelease?(heldMs: number): unknown;
}
