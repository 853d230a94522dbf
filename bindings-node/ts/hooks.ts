/** Runs the user's hooks, and reports how each ended. */
import type { Driver } from './driver';
import type { JobHook } from './native';
import { asyncIsBroken } from './options';
import type { HookContext } from './types';

type Hook = JobHook | 'reset';

export function isThenable(value: unknown): value is PromiseLike<unknown> {
  return typeof (value as PromiseLike<unknown> | undefined)?.then === 'function';
}

export class HookCall implements HookContext {
  #controller: AbortController | undefined;
  #onOver: (() => void) | undefined;

  // Made on demand, since a controller costs more than many a hook.
  get signal(): AbortSignal {
    return (this.#controller ??= new AbortController()).signal;
  }

  /** A context whose signal survives `{ ...context }`. Too dear for the hooks that run on each loan. */
  spreadable(): HookContext {
    const read = (): AbortSignal => this.signal;
    return {
      get signal() {
        return read();
      },
    };
  }

  /** Settles when the hook ends or times out. */
  over(): Promise<void> {
    return new Promise((resolve) => (this.#onOver = resolve));
  }

  end(): void {
    this.#onOver?.();
  }

  timeOut(): void {
    const reason = new DOMException('the hook ran past its timeout', 'TimeoutError');
    (this.#controller ??= new AbortController()).abort(reason);
    this.end();
  }
}

function succeed<T>(driver: Driver<T>, hook: Hook, slot: number, result: unknown): void {
  if (hook === 'create') driver.resources[slot] = result as T;
  const isRefusal = hook === 'reset' ? result === false : hook === 'validate' && !(result ?? true);
  if (isRefusal) driver.fail(slot, false);
  else driver.pass(slot);
}

function invoke<T>(driver: Driver<T>, hook: Hook, slot: number, call: HookCall): unknown {
  const { callbacks, resources } = driver;
  if (hook === 'create') return callbacks.create(call.spreadable());
  const resource = resources[slot] as T;
  if (hook === 'reset') return callbacks.reset?.(resource, call);
  if (hook === 'validate') return callbacks.validate?.(resource, call);
  resources[slot] = undefined;
  return callbacks.destroy?.(resource, call.spreadable());
}

/** Returns the call if it has yet to settle. */
export function startHook<T>(driver: Driver<T>, hook: Hook, slot: number): HookCall | undefined {
  const call = new HookCall();
  let result: unknown;
  let pending: Promise<unknown> | undefined;
  try {
    result = invoke(driver, hook, slot, call);
    if (isThenable(result)) pending = Promise.resolve(result);
  } catch (error) {
    driver.fail(slot, false, { error });
    return undefined;
  }
  if (pending === undefined) {
    succeed(driver, hook, slot, result);
    return undefined;
  }
  driver.calls[slot] = call;
  pending.then(
    (value) => {
      driver.calls[slot] = undefined;
      succeed(driver, hook, slot, value);
      call.end();
    },
    (error: unknown) => {
      driver.calls[slot] = undefined;
      driver.fail(slot, false, { error });
      call.end();
    },
  );
  return call;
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
      thrown = { error: (misuse = asyncIsBroken()) };
    }
  } catch (error) {
    thrown = { error };
  }
  driver.fail(slot, true, thrown);
  return misuse ?? 'broken';
}
