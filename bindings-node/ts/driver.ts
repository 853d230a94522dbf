/** Tells one pool's engine what has happened, and carries out the effects that come back. */
import { Effect, Float, Operation, Register } from './addon';
import { newToken, type Token } from './collector';
import { detached } from './context';
import { describe, isPermanent, toError } from './errors';
import { Listeners } from './listeners';
import * as native from './native';
import { type Callbacks, readCallbacks, readFlag, readSettings } from './options';
import { Resource } from './resource';
import { Timer } from './timer';
import type { PoolOptions } from './types';

const { addon, floats, perform, registers } = native;

const collected = new FinalizationRegistry<{ id: number; timer: Timer }>(({ id, timer }) => {
  timer.set(Infinity);
  addon.freePool(id);
});

export class Driver<T> {
  readonly id: number;
  readonly name: string;
  readonly callbacks: Callbacks<T>;
  readonly listeners: Listeners;
  readonly timer: Timer = new Timer(this);
  /** By slot. */
  readonly resources: (Resource<T> | undefined)[] = [];
  /** By slot, for those that are not lent. */
  readonly tokens: (Token<Driver<T>> | undefined)[] = [];
  readonly traceBorrows: boolean | undefined;
  recordsSites: boolean;
  isObserved = false;
  /** Whether any of the user's code must see each loan: `isBroken`, `lend` or an observer. */
  hasLoanHooks: boolean;
  /** The pool that replaced this one as the singleton, and takes its waiters. */
  successor: Driver<T> | undefined;

  /** What hooks have thrown, for as long as the engine may name it as a cause. */
  readonly #thrown = new Map<number | undefined, unknown>();
  readonly #wake: (driver: Driver<T>) => void;
  #lastThrown = 0;
  #hasEffects = false;
  #isCarryingOut = false;

  /** `ignored` names an option that is meant for the singleton. `wake` goes on with a call that has waited. */
  constructor(
    options: PoolOptions<T>,
    ignored: string | undefined,
    wake: (driver: Driver<T>) => void,
  ) {
    // The settings are checked first, so that a misspelt `destroy` is not reported as missing.
    const pool = addon.createPool(readSettings(options, ignored), {
      validate: Boolean(options.validate),
      reset: Boolean(options.reset),
      isBroken: Boolean(options.isBroken),
    });
    if ('kind' in pool) throw toError(pool);
    collected.register(this, { id: pool.id, timer: this.timer });
    this.id = pool.id;
    this.name = pool.name;
    this.callbacks = readCallbacks(options);
    this.hasLoanHooks = Boolean(this.callbacks.isBroken ?? this.callbacks.lend);
    this.#wake = wake;
    this.listeners = new Listeners(pool.name, this.callbacks.onEvent);
    this.traceBorrows = readFlag('traceBorrows', options.traceBorrows);
    this.recordsSites = this.traceBorrows === true;
  }

  /** Performs an operation, and leaves its answer in the registers and its effects for `carryOut`. */
  perform(operation: Operation): void {
    registers[Register.Operation] = operation;
    registers[Register.Pool] = this.id;
    perform();
    this.#hasEffects = registers[Register.HasEffects] !== 0;
  }

  /** Performs an operation and carries out its effects. Returns the one that came with the answer. */
  tell(operation: Operation, slot = 0): Effect {
    registers[Register.Slot] = slot;
    this.perform(operation);
    // The few effects that many a loan needs come with the answer.
    const effect = registers[Register.Effect];
    if (effect === Effect.Wake) this.#wake(this);
    else if (effect !== Effect.None) this.#carryOutOne();
    this.carryOut();
    return effect;
  }

  /** Has the engine time each wait and loan from now on. */
  observe(): void {
    this.isObserved = this.hasLoanHooks = true;
    this.tell(Operation.Observe);
  }

  tick(): void {
    this.tell(Operation.Tick);
  }

  /** A call from within an effect leaves its work to the outer loop, so that the stack stays shallow. */
  carryOut(): void {
    if (this.#hasEffects && !this.#isCarryingOut) detached.runInAsyncScope(this.#carryOutAll, this);
  }

  #carryOutAll(): void {
    this.#isCarryingOut = true;
    try {
      while (this.#hasEffects) {
        this.perform(Operation.TakeEffect);
        this.#carryOutOne();
      }
    } finally {
      this.#isCarryingOut = false;
    }
  }

  /** Carries out the effect that is in the registers. */
  #carryOutOne(): void {
    const slot = registers[Register.Slot];
    switch (registers[Register.Effect]) {
      case Effect.Wake:
        return this.#wake(this);
      case Effect.CheckAndReset:
        return this.resources[slot]!.checkAndReset();
      case Effect.Create:
        this.tokens[slot] ??= newToken(this, slot);
        return (this.resources[slot] = new Resource(this, slot)).run('create');
      case Effect.Validate:
        return this.resources[slot]!.run('validate');
      case Effect.FinishReset:
        return this.resources[slot]!.run('finishReset');
      case Effect.Destroy:
        return this.resources[slot]!.run('destroy');
      case Effect.Overdue:
        return this.resources[slot]?.timeOut();
      case Effect.SetTimer:
        return this.timer.set(floats[Float.DurationMs]);
      case Effect.Event:
        return this.#announceEvent();
      case Effect.Forget:
        return void this.#thrown.delete(registers[Register.Thrown]);
    }
  }

  #announceEvent(): void {
    const event = addon.takeEvent();
    const needsSites = event.kind === 'timeout' || event.kind === 'leak';
    if (needsSites) this.recordsSites = this.traceBorrows ?? true;
    this.listeners.tell(event, this.thrown(event.cause));
  }

  /** Keeps what a hook threw. The operation that reports its failure must come next. */
  noteThrown(thrown: unknown): void {
    const error = isPermanent(thrown) ? thrown.cause : thrown;
    const text = describe(error);
    this.#lastThrown = (this.#lastThrown + 1) % 2 ** 31;
    this.#thrown.set(this.#lastThrown, error);
    addon.noteThrown(this.id, this.#lastThrown, text, isPermanent(thrown));
  }

  /** The value that the `cause` of a failure or an event stands for. */
  thrown(cause: number | undefined): unknown {
    return this.#thrown.get(cause);
  }
}
