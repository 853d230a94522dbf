/** Runs the user's hooks, and reports how each ended. */
import type { Driver } from './driver';
import { ConfigError } from './errors';
import type { JobHook } from './native';
import { asyncHook } from './options';
import type { HookContext } from './types';

type Hook = JobHook | 'reset';

/** What `reset` returns to end the release at once, and leave the rest to `finishReset`. */
export const PENDING: unique symbol = Symbol.for('millpond.PENDING');

export function isThenable(value: unknown): value is PromiseLike<unknown> {
  return typeof (value as PromiseLike<unknown> | undefined)?.then === 'function';
}

/** One run of a hook on a slot. The slot's next run reuses it, unless its signal was asked for. */
export class HookCall<T> {
  /** Set while the hook's promise is pending, and chained to it. */
  settled: Promise<void> | undefined;
  readonly #driver: Driver<T>;
  readonly #slot: number;
  /** Its getter is its own, so that `{ ...context }` keeps it. That is too dear to make for each loan. */
  readonly #context: HookContext;
  #hook: Hook = 'create';
  #controller: AbortController | undefined;
  #onOver: (() => void) | undefined;

  private constructor(driver: Driver<T>, slot: number) {
    this.#driver = driver;
    this.#slot = slot;
    const control = (): AbortController => this.#control();
    this.#context = {
      get signal() {
        return control().signal;
      },
    };
  }

  /** Returns the call if it has yet to settle. */
  static start<T>(driver: Driver<T>, hook: Hook, slot: number): HookCall<T> | undefined {
    let call = driver.calls[slot];
    if (call === undefined || call.#controller !== undefined) {
      call = driver.calls[slot] = new HookCall(driver, slot);
    }
    call.#hook = hook;
    let result: unknown;
    try {
      result = call.#invoke();
      if (isThenable(result)) {
        call.settled = Promise.resolve(result).then(call.#onResult, call.#onError);
        return call;
      }
    } catch (error) {
      call.#onError(error);
      return undefined;
    }
    call.#onResult(result);
    return undefined;
  }

  /** Settles when the hook ends or times out. */
  over(): Promise<void> {
    return new Promise((resolve) => (this.#onOver = resolve));
  }

  timeOut(): void {
    this.#control().abort(new DOMException('the hook ran past its timeout', 'TimeoutError'));
    this.#onOver?.();
  }

  // Made on demand, since a controller costs more than many a hook.
  #control(): AbortController {
    return (this.#controller ??= new AbortController());
  }

  #invoke(): unknown {
    const { callbacks, resources } = this.#driver;
    if (this.#hook === 'create') return callbacks.create(this.#context);
    const resource = resources[this.#slot] as T;
    if (this.#hook === 'reset') return callbacks.reset?.(resource, this.#context);
    if (this.#hook === 'validate') return callbacks.validate?.(resource, this.#context);
    if (this.#hook === 'finishReset') return callbacks.finishReset?.(resource, this.#context);
    resources[this.#slot] = undefined;
    return callbacks.destroy?.(resource, this.#context);
  }

  readonly #onResult = (result: unknown): void => {
    const driver = this.#driver;
    const hook = this.#hook;
    const slot = this.#slot;
    if (hook === 'create') driver.resources[slot] = result as T;
    this.#end();
    const isReset = hook === 'reset' || hook === 'finishReset';
    const isRefusal = isReset ? result === false : hook === 'validate' && !(result ?? true);
    if (isRefusal) driver.fail(slot, false);
    else if (isReset && result === PENDING) this.#defer();
    else driver.pass(slot);
  };

  #defer(): void {
    const driver = this.#driver;
    if (this.#hook === 'reset' && driver.callbacks.finishReset) return driver.defer(this.#slot);
    const error = new ConfigError(
      'only reset may return PENDING, and only with a finishReset hook',
    );
    driver.fail(this.#slot, false, { error });
  }

  readonly #onError = (error: unknown): void => {
    this.#end();
    this.#driver.fail(this.#slot, false, { error });
  };

  /** Before the engine is told, since it may start the slot's next hook at once. */
  #end(): void {
    this.#onOver?.();
    this.settled = this.#onOver = undefined;
    if (this.#hook === 'create' || this.#hook === 'destroy') {
      this.#driver.calls[this.#slot] = undefined;
    }
  }
}

/** Asks `keepOn`. If that fails, the resource is not kept. */
export function isKeptOn<T>(driver: Driver<T>, slot: number, error: unknown): boolean {
  try {
    const answer = driver.callbacks.keepOn?.(error, driver.resources[slot] as T);
    if (!isThenable(answer)) return Boolean(answer);
    answer.then(undefined, () => {});
    driver.listeners.hookFailed('keep_on', asyncHook('keepOn'));
  } catch (failure) {
    driver.listeners.hookFailed('keep_on', failure);
  }
  return false;
}

/** Runs `revoke`, and returns whether it passed. */
export function revoke<T>(driver: Driver<T>, slot: number): boolean {
  driver.handles[slot] = undefined;
  try {
    driver.callbacks.revoke?.(driver.resources[slot] as T);
    return true;
  } catch (error) {
    driver.listeners.hookFailed('revoke', error);
    return false;
  }
}

/** Asks `isBroken`. Unless the answer is `sound`, the engine has been told, and has the slot. */
export function examine<T>(driver: Driver<T>, slot: number): 'sound' | 'broken' | Error {
  let thrown: { error: unknown } | undefined;
  let misuse: Error | undefined;
  try {
    const answer = driver.callbacks.isBroken?.(driver.resources[slot] as T);
    if (!answer) return 'sound';
    if (isThenable(answer)) {
      answer.then(undefined, () => {});
      thrown = { error: (misuse = asyncHook('isBroken')) };
    }
  } catch (error) {
    thrown = { error };
  }
  driver.fail(slot, true, thrown);
  return misuse ?? 'broken';
}
