/** One pooled resource. It runs the user's hooks on itself, and tells its pool how each one ended. */
import { Operation } from './addon';
import { detached } from './context';
import { ConfigError } from './errors';
import type { Listeners } from './listeners';
import { asyncHook, type Callbacks } from './options';
import { isThenable } from './promises';
import type { HookContext } from './types';

/** What `reset` returns to end the release at once, and leave the rest to `finishReset`. */
export const PENDING: unique symbol = Symbol.for('millpond.PENDING');

type AsyncHook = 'create' | 'validate' | 'reset' | 'finishReset' | 'destroy';

/** What a resource needs of its pool's driver. */
interface Owner<T> {
  readonly callbacks: Callbacks<T>;
  readonly listeners: Listeners;
  readonly resources: (Resource<T> | undefined)[];
  tell(operation: Operation, slot: number): void;
  noteThrown(error: unknown): void;
}

/** One call of a hook that may return a promise. */
interface HookCall {
  readonly hook: AsyncHook;
  state: 'on the stack' | 'pending' | 'ended';
  /** It is made only if the hook asks for its signal, since making one takes longer than many hooks do. */
  controller: AbortController | undefined;
  /** Called when the hook ends or times out. */
  onOver: (() => void) | undefined;
}

/** The resources that `destroy` has yet to see. This keeps them, and their hooks, when their pool is dropped. */
const undestroyed = new Set<object>();

export class Resource<T> {
  /** The engine's number for this resource. */
  readonly slot: number;
  readonly #owner: Owner<T>;
  /** `signal` is an own getter, so that `{ ...context }` keeps it. Those are slow to make, so calls share one. */
  readonly #context: HookContext;
  #value!: T;
  /** What the borrower gets: the value itself, unless there is a `lend`. */
  handle!: T;
  /** The latest call. The first is `create`, which starts at once. */
  call!: HookCall;

  constructor(owner: Owner<T>, slot: number) {
    this.slot = slot;
    this.#owner = owner;
    const getSignal = (): AbortSignal => (this.call.controller ??= new AbortController()).signal;
    this.#context = {
      get signal() {
        return getSignal();
      },
    };
  }

  run(hook: AsyncHook): void {
    this.call = { hook, state: 'on the stack', controller: undefined, onOver: undefined };
    if (hook === 'destroy') undestroyed.delete(this);
    let result: unknown;
    try {
      const { callbacks } = this.#owner;
      if (hook === 'create') result = callbacks.create!(this.#context);
      else result = callbacks[hook]?.(this.#value, this.#context);
      if (isThenable(result)) {
        this.call.state = 'pending';
        return void Promise.resolve(result).then(this.#onResult, this.#onError);
      }
    } catch (error) {
      return this.#onError(error);
    }
    this.#onResult(result);
  }

  readonly #onResult = (result: unknown): void => {
    const { hook } = this.call;
    if (hook === 'create') {
      this.#value = this.handle = result as T;
      if (this.#owner.callbacks.destroy) undestroyed.add(this);
    }
    const isReset = hook === 'reset' || hook === 'finishReset';
    const isRefusal = isReset ? result === false : hook === 'validate' && !(result ?? true);
    if (isRefusal) return this.#end(Operation.HookFailed);
    if (!isReset || result !== PENDING) return this.#end(Operation.HookPassed);
    const canFinish = hook === 'reset' && this.#owner.callbacks.finishReset !== undefined;
    if (canFinish) return this.#end(Operation.ResetIsPending);
    const misuse = 'only reset may return PENDING, and only with a finishReset hook';
    this.#onError(new ConfigError(misuse));
  };

  readonly #onError = (error: unknown): void => {
    this.#owner.noteThrown(error);
    this.#end(Operation.HookFailed);
  };

  #end(how: Operation): void {
    const { call } = this;
    call.state = 'ended';
    call.onOver?.();
    const isGone = call.hook === 'create' ? how === Operation.HookFailed : call.hook === 'destroy';
    // Before the engine is told, since it may give the slot to a new resource at once.
    if (isGone) this.#owner.resources[this.slot] = undefined;
    this.#owner.tell(how, this.slot);
  }

  /** Its lease was collected unreleased. Someone may still be using the value, so no hook sees it again. */
  abandon(): void {
    undestroyed.delete(this);
    this.#owner.resources[this.slot] = undefined;
    this.#owner.tell(Operation.Abandon, this.slot);
  }

  /** The running hook is past its timeout. */
  timeOut(): void {
    const { call } = this;
    if (call.state === 'ended') return;
    call.controller ??= new AbortController();
    call.controller.abort(new DOMException('the hook ran past its timeout', 'TimeoutError'));
    call.onOver?.();
  }

  /**
   * Whether the running hook is known to be making a call to the pool: it has yet to return, or it has
   * passed its own signal. AsyncLocalStorage would know more, but on Node 20 it slows every promise in the
   * process threefold while it is in use, and by a third ever after.
   */
  isCaller(signal: AbortSignal | undefined): boolean {
    const { state, controller } = this.call;
    return state === 'on the stack' || (signal !== undefined && signal === controller?.signal);
  }

  /** Runs `isBroken` and then `reset`, for a resource that has come back. */
  checkAndReset(): void {
    if (this.checkBroken()) this.#owner.tell(Operation.ReturnIsBroken, this.slot);
    else if (this.#owner.callbacks.reset) detached.runInAsyncScope(this.run, this, 'reset');
    else this.#owner.tell(Operation.HookPassed, this.slot);
  }

  /** If `reset` is running, a promise that resolves when it ends or times out. */
  pendingReset(): Promise<void> | undefined {
    const { call } = this;
    if (call.hook !== 'reset' || call.state !== 'pending') return undefined;
    return new Promise((resolve) => (call.onOver = resolve));
  }

  /** Asks `isBroken`. A failure counts as a yes. So does a promise, for which this gives an error. */
  checkBroken(): boolean | ConfigError {
    try {
      const answer = this.#owner.callbacks.isBroken?.(this.#value);
      if (!isThenable(answer)) return Boolean(answer);
      const misuse = refusePromise('isBroken', answer);
      this.#owner.noteThrown(misuse);
      return misuse;
    } catch (error) {
      this.#owner.noteThrown(error);
      return true;
    }
  }

  /** Runs `lend`. If it throws, the resource is discarded. */
  lend(): void {
    try {
      this.handle = this.#owner.callbacks.lend!(this.#value);
    } catch (error) {
      this.#owner.tell(Operation.Discard, this.slot);
      throw error;
    }
  }

  /** Runs `revoke`, and returns whether it passed. */
  revoke(): boolean {
    this.handle = this.#value;
    try {
      this.#owner.callbacks.revoke?.(this.#value);
      return true;
    } catch (error) {
      this.#owner.listeners.hookFailed('revoke', error);
      return false;
    }
  }

  /** Asks `keepOn`. If there is none, or it fails, the resource is not kept. */
  isKeptOn(error: unknown): boolean {
    try {
      const answer = this.#owner.callbacks.keepOn?.(error, this.#value);
      if (isThenable(answer)) throw refusePromise('keepOn', answer);
      return Boolean(answer);
    } catch (failure) {
      this.#owner.listeners.hookFailed('keep_on', failure);
      return false;
    }
  }
}

function refusePromise(hook: 'isBroken' | 'keepOn', answer: PromiseLike<unknown>): ConfigError {
  // Nobody will await it, and it must not become an unhandled rejection.
  answer.then(undefined, () => {});
  return asyncHook(hook);
}
