/** A loan, and how it ends. */
import { inspect } from 'node:util';
import { Effect, Float, Operation, Register } from './addon';
import type { Token } from './collector';
import type { Driver } from './driver';
import { toError } from './errors';
import * as native from './native';
import { createProxy } from './proxy';
import type { Lease, ResourceProxy } from './types';

const { addon, floats, registers } = native;

const DONE = Promise.resolve();

/** Runs `lend`, and tells the observers how long the borrower waited. */
function beginLoan<T>(driver: Driver<T>, slot: number): void {
  const waitedMs = driver.isObserved ? floats[Float.DurationMs] : -1;
  if (driver.callbacks.lend) driver.resources[slot]!.lend();
  if (waitedMs >= 0) driver.listeners.lent(waitedMs);
}

/** Runs `revoke`, and tells the observers how long the loan lasted. Returns whether `revoke` passed. */
function endLoan<T>(driver: Driver<T>, slot: number): boolean {
  const isRevoked = driver.resources[slot]!.revoke();
  if (driver.isObserved) {
    registers[Register.Slot] = slot;
    driver.perform(Operation.TimeLoan);
    const heldMs = floats[Float.DurationMs];
    if (heldMs >= 0) driver.listeners.returned(heldMs);
  }
  return isRevoked;
}

/** The static methods are for the package's own use, and so are kept off the leases that users hold. */
export class PoolLease<T> implements Lease<T> {
  /** Cleared when the loan ends, since the slot may then be another borrower's. */
  #token: Token<Driver<T>> | undefined;

  constructor(driver: Driver<T>, slot: number) {
    // First, since a `lend` that throws must leave the token with the driver.
    if (driver.hasLoanHooks) beginLoan(driver, slot);
    this.#token = driver.tokens[slot];
    driver.tokens[slot] = undefined;
  }

  get resource(): T {
    if (this.#token === undefined) throw toError(addon.staleLease());
    return this.#token.driver.resources[this.#token.slot]!.handle;
  }

  get released(): boolean {
    return this.#token === undefined;
  }

  release(): Promise<void> {
    return PoolLease.#end(this, Operation.Release) ?? DONE;
  }

  discard(): Promise<void> {
    return PoolLease.#end(this, Operation.Discard) ?? DONE;
  }

  proxy(): ResourceProxy<T> {
    return createProxy(this);
  }

  [Symbol.dispose](): void {
    void this.release();
  }

  [Symbol.asyncDispose](): Promise<void> {
    return PoolLease.endScope(this, Operation.Release) ?? DONE;
  }

  [inspect.custom](): string {
    if (this.#token === undefined) return 'Lease { released }';
    return `Lease { pool: ${inspect(addon.plainText(this.#token.driver.name))} }`;
  }

  /** If `reset` is still running afterwards, returns a promise of its end or its timeout. */
  static #end<T>(lease: PoolLease<T>, how: Operation): Promise<void> | undefined {
    const token = lease.#token;
    if (token === undefined) return undefined;
    lease.#token = undefined;
    const { driver, slot } = token;
    driver.tokens[slot] = token;
    const isRevoked = !driver.hasLoanHooks || endLoan(driver, slot);
    const effect = driver.tell(isRevoked ? how : Operation.Discard, slot);
    return effect === Effect.CheckAndReset ? driver.resources[slot]?.pendingReset() : undefined;
  }

  /** Ends a loan whose holder will wait for the `reset`, and so needs the process to stay alive. */
  static endScope<T>(lease: PoolLease<T>, how: Operation): Promise<void> | undefined {
    const token = lease.#token;
    const reset = PoolLease.#end(lease, how);
    if (reset === undefined) return undefined;
    const { timer } = token!.driver;
    timer.hold();
    return reset.then(() => timer.letGo());
  }

  /** How a loan must end when the body of `use` has thrown. */
  static endingAfter<T>(lease: PoolLease<T>, error: unknown): Operation {
    const { driver, slot } = lease.#token!;
    return driver.resources[slot]!.isKeptOn(error) ? Operation.ReleaseKept : Operation.ReleaseDirty;
  }

  /** Returns a new lease, unless its signal was aborted while it was on its way to the borrower. */
  static unlessAborted<T>(lease: PoolLease<T>, signal: AbortSignal | undefined): PoolLease<T> {
    if (!signal?.aborted) return lease;
    // What `lend` did may need a reset, though the borrower has done nothing.
    const { lend } = lease.#token!.driver.callbacks;
    void PoolLease.#end(lease, lend ? Operation.Release : Operation.GiveBackUnused);
    throw signal.reason;
  }
}

// Resolving a promise with a lease looks for `then`, and this ends the search early.
Object.defineProperty(PoolLease.prototype, 'then', { value: undefined });
