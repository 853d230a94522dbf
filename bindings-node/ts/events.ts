/** Tells `onEvent`, observers and the default log, none of which can disturb the pool. */
import { describe } from './errors';
import { isThenable } from './hooks';
import type { EventRow } from './native';
import type { Observer, PoolEvent } from './types';

function warn(message: string, kind: string): void {
  process.emitWarning(message, { type: 'MillpondWarning', code: `MILLPOND_${kind.toUpperCase()}` });
}

export class Listeners {
  /** Passed on when the singleton is replaced. */
  observers = new Set<Observer>();
  /** When each observed loan began, by slot. Absent until there is an observer. */
  lentAt: (number | undefined)[] | undefined;
  readonly #pool: string;
  readonly #onEvent: ((event: PoolEvent) => unknown) | undefined;

  constructor(pool: string, onEvent: ((event: PoolEvent) => unknown) | undefined) {
    this.#pool = pool;
    this.#onEvent = onEvent;
  }

  observe(observer: Observer): () => void {
    this.observers.add(observer);
    this.lentAt ??= [];
    return () => void this.observers.delete(observer);
  }

  inherit(earlier: Listeners): void {
    if (earlier.observers.size === 0) return;
    this.observers.forEach((observer) => earlier.observers.add(observer));
    this.observers = earlier.observers;
    this.lentAt ??= [];
  }

  tell(row: EventRow, error: unknown): void {
    if (this.#onEvent === undefined && row.isWarning) warn(row.message, row.kind);
    if (this.#onEvent === undefined && this.observers.size === 0) return;
    const { isWarning: _, cause, ...details } = row;
    const event: PoolEvent = { pool: this.#pool, ...details };
    if (cause !== undefined) event.error = error;
    this.#guard(() => this.#onEvent?.(event));
    for (const observer of this.observers) this.#guard(() => observer.onEvent?.(event));
  }

  /** Reports the failure of a hook that the engine does not know of. */
  hookFailed(hook: 'revoke' | 'keep_on', error: unknown): void {
    const [pool, text] = [this.#pool, describe(error)].map((it) => JSON.stringify(it));
    const message = `pool ${pool}: ${hook === 'keep_on' ? 'keepOn' : hook} failed: ${text}`;
    this.tell({ kind: 'hook_failure', hook, message, isWarning: true, cause: 0 }, error);
  }

  lent(slot: number, askedAt: number): void {
    if (this.lentAt === undefined) return;
    const now = (this.lentAt[slot] = performance.now());
    for (const observer of this.observers) this.#guard(() => observer.onAcquire?.(now - askedAt));
  }

  returned(slot: number): void {
    const lentAt = this.lentAt?.[slot];
    if (lentAt === undefined) return;
    this.lentAt![slot] = undefined;
    const heldMs = performance.now() - lentAt;
    for (const observer of this.observers) this.#guard(() => observer.onRelease?.(heldMs));
  }

  #guard(listen: () => unknown): void {
    const report = (error: unknown): void => {
      const [pool, text] = [this.#pool, describe(error)].map((it) => JSON.stringify(it));
      warn(`pool ${pool}: onEvent or an observer failed: ${text}`, 'listener_failure');
    };
    try {
      const result = listen();
      if (isThenable(result)) result.then(undefined, report);
    } catch (error) {
      report(error);
    }
  }
}
