/** Tells `onEvent`, observers and the default log, none of which can disturb the pool. */
import type { EventRecord } from './addon';
import { describe } from './errors';
import { addon } from './native';
import { isThenable } from './promises';
import type { Observer, PoolEvent } from './types';

function warn(message: string, kind: string): void {
  process.emitWarning(message, { type: 'MillpondWarning', code: `MILLPOND_${kind.toUpperCase()}` });
}

export class Listeners {
  observers = new Set<Observer>();
  readonly #pool: string;
  readonly #onEvent: ((event: PoolEvent) => unknown) | undefined;

  constructor(pool: string, onEvent: ((event: PoolEvent) => unknown) | undefined) {
    this.#pool = pool;
    this.#onEvent = onEvent;
  }

  observe(observer: Observer): () => void {
    this.observers.add(observer);
    return () => void this.observers.delete(observer);
  }

  /** Shares one set with the pool that this one replaces, so that every observer can still be removed. */
  inherit(earlier: Listeners): void {
    this.observers.forEach((observer) => earlier.observers.add(observer));
    this.observers = earlier.observers;
  }

  tell(record: EventRecord, error: unknown): void {
    if (this.#onEvent === undefined && record.isWarning) warn(record.message, record.kind);
    if (this.#onEvent === undefined && this.observers.size === 0) return;
    const { isWarning: _, cause, ...details } = record;
    const event = details as PoolEvent;
    if (cause !== undefined) event.error = error;
    this.#guard(() => this.#onEvent?.(event));
    for (const observer of this.observers) this.#guard(() => observer.onEvent?.(event));
  }

  /** Reports the failure of a hook that the engine does not know of. */
  hookFailed(hook: 'revoke' | 'keep_on', error: unknown): void {
    const message = this.#blame(hook === 'keep_on' ? 'keepOn' : hook, error);
    const event = { kind: 'hook_failure', pool: this.#pool, hook, message };
    this.tell({ ...event, isWarning: true, cause: 0 }, error);
  }

  lent(waitedMs: number): void {
    for (const observer of this.observers) this.#guard(() => observer.onAcquire?.(waitedMs));
  }

  returned(heldMs: number): void {
    for (const observer of this.observers) this.#guard(() => observer.onRelease?.(heldMs));
  }

  #blame(who: string, error: unknown): string {
    return addon.plainText(`pool "${this.#pool}": ${who} failed: "${describe(error)}"`);
  }

  #guard(listen: () => unknown): void {
    const report = (error: unknown): void =>
      warn(this.#blame('onEvent or an observer', error), 'listener_failure');
    try {
      const result = listen();
      if (isThenable(result)) result.then(undefined, report);
    } catch (error) {
      report(error);
    }
  }
}
