/** The pool's errors, and how other people's are read. */
import { inspect } from 'node:util';
import type { Failure } from './addon';
import { addon } from './native';

/** The base of every error that the pool makes. */
export class PoolError extends Error {
  /** Stable, unlike the message. */
  readonly code: string = 'ERR_MILLPOND';
}

/** Nothing became free before the deadline. */
export class AcquireTimeoutError extends PoolError {
  override readonly code = 'ERR_MILLPOND_ACQUIRE_TIMEOUT';
}

/** `maxWaiters` callers were already waiting. */
export class QueueFullError extends PoolError {
  override readonly code = 'ERR_MILLPOND_QUEUE_FULL';
}

/** Creates keep failing. The `cause` is the factory's own error. */
export class UnavailableError extends PoolError {
  override readonly code = 'ERR_MILLPOND_UNAVAILABLE';
}

/** The pool was closed. */
export class PoolClosedError extends PoolError {
  override readonly code = 'ERR_MILLPOND_POOL_CLOSED';
}

/** The lease was already released. */
export class StaleLeaseError extends PoolError {
  override readonly code = 'ERR_MILLPOND_STALE_LEASE';
}

/** A bad option, or misuse. */
export class ConfigError extends PoolError {
  override readonly code = 'ERR_MILLPOND_CONFIG';
}

/** Asking a set runs no code of the thrown value's, as `instanceof` may. */
const permanentErrors = new WeakSet<object>();

/**
 * For `create` to throw around an error that trying again will not mend, such as a wrong password.
 * The breaker opens at once and retries are few. Callers get an `UnavailableError` with that `cause`.
 */
export class PermanentError extends Error {
  constructor(cause: unknown) {
    super(addon.plainText(describe(cause)), { cause });
    permanentErrors.add(this);
  }
}

export function isPermanent(thrown: unknown): thrown is PermanentError {
  return permanentErrors.has(thrown as object);
}

const CLASSES = {
  AcquireTimeout: AcquireTimeoutError,
  QueueFull: QueueFullError,
  Unavailable: UnavailableError,
  PoolClosed: PoolClosedError,
  StaleLease: StaleLeaseError,
  Config: ConfigError,
};

// On the prototypes, since V8 writes the first line of `stack` before any field is set.
for (const type of [PoolError, PermanentError, ...Object.values(CLASSES)]) {
  const name = { value: type.name, writable: true, configurable: true };
  Object.defineProperty(type.prototype, 'name', name);
}

/** `thrown` is the value that the failure's `cause` stands for. */
export function toError({ kind, message, cause }: Failure, thrown?: unknown): Error {
  return new CLASSES[kind](message, cause === undefined ? {} : { cause: thrown });
}

/** A value as Node would print it, on one line. */
export function show(value: unknown): string {
  return inspect(value, { depth: 1, breakLength: Infinity, customInspect: false });
}

/** The text of whatever a hook threw. It is for the engine or `plainText`, which mask its passwords. */
export function describe(thrown: unknown): string {
  try {
    if (typeof thrown === 'string') return thrown;
    const { name, message, errors } = Object(thrown) as Partial<AggregateError>;
    if (typeof message !== 'string') return show(thrown);
    // A refused connection to a name with two addresses is an AggregateError with no message.
    const text = message || (errors?.map(describe).join(', ') ?? '');
    return [name === 'Error' && text ? '' : name, text].filter(Boolean).join(': ');
  } catch {
    return 'an error that cannot be read';
  }
}
