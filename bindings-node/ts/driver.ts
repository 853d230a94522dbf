/** Tells one pool's engine what has happened, and carries out what it answers. */
import { prepareToMove } from './borrowing';
import { detached } from './context';
import { describe, rejection, toError } from './errors';
import { Listeners } from './events';
import { HookCall } from './hooks';
import { PoolLease } from './lease';
import * as native from './native';
import { Effect, type JobHook, Register } from './native';
import { type Callbacks, readCallbacks, readFlag, readSettings } from './options';
import { Timer } from './timer';
import type { PoolOptions } from './types';
import { settle } from './wait';

const { addon, operations, registers } = native;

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
  readonly resources: (T | undefined)[] = [];
  /** What the borrowers get, by slot: the resources themselves, unless there is a `lend`. */
  readonly handles: (T | undefined)[];
  /** Whether `isBroken` or `lend` must see each loan before its borrower does. */
  readonly vetsLoans: boolean;
  /** The latest hook on each slot. */
  readonly calls: (HookCall<T> | undefined)[] = [];
  readonly traceBorrows: boolean | undefined;
  recordsSites: boolean;
  /** The pool that replaced this one as the singleton, and takes its waiters. */
  successor: Driver<T> | undefined;

  /** What hooks have thrown, for as long as the engine may name it as a cause. */
  readonly #thrown = new Map<number, unknown>();
  #lastThrown = 0;
  /** User code that is due. Queued, so that hooks which finish at once do not nest without end. */
  #chores: (() => void)[] = [];
  #isDoingChores = false;

  constructor(options: PoolOptions<T>, ignored: string | undefined) {
    const settings = readSettings(options, ignored);
    const pool = addon.createPool(settings, {
      validate: Boolean(options.validate),
      // The engine keeps a resource after an error only by way of a reset, which may do nothing.
      reset: Boolean(options.reset ?? options.keepOn),
      isBroken: Boolean(options.isBroken),
    });
    // Settings first: a misspelt `destroy` is better called that than called missing.
    if ('kind' in pool) throw toError(pool);
    collected.register(this, { id: pool.id, timer: this.timer });
    this.id = pool.id;
    this.name = pool.name;
    this.callbacks = readCallbacks(options);
    this.handles = this.callbacks.lend ? [] : this.resources;
    this.vetsLoans = Boolean(this.callbacks.isBroken ?? this.callbacks.lend);
    this.listeners = new Listeners(pool.name, this.callbacks.onEvent);
    this.traceBorrows = readFlag('traceBorrows', options.traceBorrows);
    this.recordsSites = this.traceBorrows === true;
  }

  /** Runs an operation that gives no answer. */
  perform(operation: () => void): void {
    registers[Register.Pool] = this.id;
    operation();
    this.carryOut();
  }

  tick(): void {
    this.perform(operations.tick);
  }

  /** The hooks on `slot` have passed. */
  pass(slot: number): void {
    registers[Register.Pool] = this.id;
    registers[Register.Slot] = slot;
    operations.pass();
    this.carryOut();
  }

  /** The `reset` of `slot` has left the rest to `finishReset`. */
  defer(slot: number): void {
    registers[Register.Slot] = slot;
    this.perform(operations.defer);
  }

  /** A hook has turned down the resource in `slot`, perhaps by throwing. */
  fail(slot: number, byIsBroken: boolean, thrown?: { error: unknown }): void {
    let fault: [number, string] | undefined;
    if (thrown) {
      fault = [(this.#lastThrown = (this.#lastThrown + 1) >>> 0), describe(thrown.error)];
      this.#thrown.set(fault[0], thrown.error);
    }
    registers[Register.Pool] = this.id;
    registers[Register.Slot] = slot;
    addon.fail(byIsBroken, fault);
    this.carryOut();
  }

  /** The error of an operation that has just failed. Its effects are carried out too. */
  takeFailure(): Error {
    const failure = addon.takeFailure();
    const cause = this.#causeOf(failure);
    this.carryOut();
    return toError(failure, cause);
  }

  #causeOf({ cause }: { cause?: number }): unknown {
    return cause === undefined ? undefined : this.#thrown.get(cause);
  }

  /** Must follow each operation before any user code runs, since all pools share the registers. */
  carryOut(): void {
    if (registers[Register.Effect] !== Effect.None) this.#carryOutSome();
  }

  #carryOutSome(): void {
    const effect = registers[Register.Effect];
    const slot = registers[Register.EffectSlot];
    if (effect === Effect.Lend) {
      settle(this, registers[Register.EffectWaiter], new PoolLease(this, slot));
    } else if (effect === Effect.Validate) {
      this.#startJob('validate', slot);
    } else if (effect === Effect.FinishReset) {
      this.#startJob('finishReset', slot);
    } else {
      this.carryOutAll();
    }
  }

  #startJob(hook: JobHook, slot: number): void {
    const chore = (): unknown => HookCall.start(this, hook, slot);
    if (this.#isDoingChores) this.#chores.push(chore);
    else detached.runInAsyncScope(this.#doChores, this, chore);
  }

  carryOutAll(): void {
    const { wakes, overdue, jobs, timerMs, events, forgotten } = addon.takeEffects(this.id);
    if (timerMs !== undefined) this.timer.set(timerMs);
    for (const { waiter, slot, report, failure } of wakes ?? []) {
      if (failure && this.successor) prepareToMove(this, waiter);
      if (failure) settle(this, waiter, rejection(failure, this.#causeOf(failure)));
      else settle(this, waiter, slot === undefined ? report : new PoolLease(this, slot));
    }
    for (const slot of overdue ?? []) {
      const call = this.calls[slot];
      if (call?.settled) this.#chores.push(() => call.timeOut());
    }
    for (const { hook, slot } of jobs ?? [])
      this.#chores.push(() => HookCall.start(this, hook, slot));
    for (const row of events ?? []) {
      if (row.kind === 'timeout' || row.kind === 'leak') {
        this.recordsSites = this.traceBorrows ?? true;
      }
      const error = this.#causeOf(row);
      this.#chores.push(() => this.listeners.tell(row, error));
    }
    forgotten?.forEach((id) => this.#thrown.delete(id));
    this.#startChores();
  }

  #startChores(): void {
    if (!this.#isDoingChores && this.#chores.length > 0) {
      detached.runInAsyncScope(this.#doChores, this);
    }
  }

  #doChores(first?: () => void): void {
    this.#isDoingChores = true;
    try {
      first?.();
      while (this.#chores.length > 0) {
        const chores = this.#chores;
        this.#chores = [];
        for (const chore of chores) chore();
      }
    } finally {
      this.#isDoingChores = false;
    }
  }
}
