/** A loan, and how it ends. */
import { inspect } from 'node:util';
import { detached } from './context';
import type { Driver } from './driver';
import { isInterruption, toError } from './errors';
import { examine, HookCall, isKeptOn, revoke } from './hooks';
import * as native from './native';
import { Answer, Ending, Register } from './native';
import { createProxy } from './proxy';
import type { Lease, ResourceProxy } from './types';

const { addon, operations, registers } = native;
const DONE = Promise.resolve();

function inspectReturn<T>(driver: Driver<T>, slot: number): HookCall<T> | undefined {
  const { isBroken, reset } = driver.callbacks;
  if (isBroken !== undefined && examine(driver, slot) !== 'sound') return undefined;
  if (reset !== undefined) {
    return detached.runInAsyncScope(HookCall.start<T>, null, driver, 'reset', slot);
  }
  driver.pass(slot);
  return undefined;
}

function lend<T>(driver: Driver<T>, slot: number): void {
  try {
    driver.handles[slot] = driver.callbacks.lend!(driver.resources[slot] as T);
  } catch (error) {
    registers[Register.Slot] = slot;
    registers[Register.Ending] = Ending.Discard;
    driver.perform(operations.release);
    throw error;
  }
}

export class PoolLease<T> implements Lease<T> {
  /** Cleared when the loan ends, since the slot may then be another's. */
  #driver: Driver<T> | undefined;
  readonly #slot: number;

  constructor(driver: Driver<T>, slot: number) {
    this.#driver = driver;
    this.#slot = slot;
  }

  get resource(): T {
    const driver = this.#driver;
    if (driver === undefined) throw toError(addon.staleLease());
    return driver.handles[this.#slot] as T;
  }

  get released(): boolean {
    return this.#driver === undefined;
  }

  release(): Promise<void> {
    return PoolLease.#end(this, Ending.Clean)?.over() ?? DONE;
  }

  discard(): Promise<void> {
    PoolLease.#end(this, Ending.Discard);
    return DONE;
  }

  proxy(): ResourceProxy<T> {
    return createProxy(this);
  }

  [Symbol.dispose](): void {
    PoolLease.#end(this, Ending.Clean);
  }

  [Symbol.asyncDispose](): Promise<void> {
    return PoolLease.endScope(this, Ending.Clean) ?? DONE;
  }

  [inspect.custom](): string {
    return `Lease { ${this.#driver ? `pool: ${inspect(this.#driver.name)}` : 'released'} }`;
  }

  /** Returns the `reset`, if it is still running. */
  static #end<T>(lease: PoolLease<T>, ending: Ending): HookCall<T> | undefined {
    const driver = lease.#driver;
    if (driver === undefined) return undefined;
    lease.#driver = undefined;
    const slot = lease.#slot;
    if (driver.callbacks.lend !== undefined && !revoke(driver, slot)) ending = Ending.Discard;
    if (driver.listeners.lentAt !== undefined) driver.listeners.returned(slot);
    registers[Register.Pool] = driver.id;
    registers[Register.Slot] = slot;
    registers[Register.Ending] = ending;
    operations.release();
    if (registers[Register.Answer] === Answer.Inspect) return inspectReturn(driver, slot);
    driver.carryOut();
    return undefined;
  }

  /** Ends a loan whose holder will wait for the `reset`, and so needs the process to stay. */
  static endScope<T>(lease: PoolLease<T>, ending: Ending): Promise<void> | undefined {
    const driver = lease.#driver;
    const reset = PoolLease.#end(lease, ending);
    if (reset === undefined) return undefined;
    const { timer } = driver!;
    timer.hold();
    return reset.over().then(() => timer.letGo());
  }

  /** How a loan ends whose `use` body has thrown. */
  static endingAfter<T>(lease: PoolLease<T>, error: unknown, isAborted: boolean): Ending {
    const driver = lease.#driver!;
    const isKept = driver.callbacks.keepOn
      ? isKeptOn(driver, lease.#slot, error)
      : !isAborted && !isInterruption(error);
    return isKept ? Ending.Error : Ending.Interrupted;
  }

  /** Undoes a loan that its caller never saw. One that has been through `lend` ends as any other. */
  static giveBack<T>(lease: PoolLease<T>, isVetted: boolean): void {
    const driver = lease.#driver!;
    if (isVetted && driver.callbacks.lend) return void PoolLease.#end(lease, Ending.Clean);
    lease.#driver = undefined;
    driver.listeners.returned(lease.#slot);
    registers[Register.Slot] = lease.#slot;
    driver.perform(operations.giveBack);
  }

  /** Whether `isBroken` lets a new loan stand. If so, `lend` has made what its borrower gets. */
  static vet<T>(lease: PoolLease<T>, wasWaitedFor: boolean): boolean {
    return !lease.#driver!.vetsLoans || PoolLease.#examine(lease, wasWaitedFor);
  }

  static #examine<T>(lease: PoolLease<T>, wasWaitedFor: boolean): boolean {
    const driver = lease.#driver!;
    const verdict = examine(driver, lease.#slot);
    if (typeof verdict !== 'string') throw verdict;
    if (verdict === 'broken') return false;
    if (wasWaitedFor && driver.callbacks.isBroken !== undefined) {
      registers[Register.Slot] = lease.#slot;
      driver.perform(operations.approve);
    }
    if (driver.callbacks.lend !== undefined) lend(driver, lease.#slot);
    return true;
  }

  /** Tells the observers that the loan has begun. */
  static announce<T>(lease: PoolLease<T>, askedAt: number): void {
    lease.#driver!.listeners.lent(lease.#slot, askedAt);
  }
}

// Resolving a promise with a lease looks for `then`, and this ends the search early.
Object.defineProperty(PoolLease.prototype, 'then', { value: undefined });
