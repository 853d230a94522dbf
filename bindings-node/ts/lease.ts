/** A loan, and how it ends. */
import { inspect } from 'node:util';
import { detached } from './context';
import type { Driver } from './driver';
import { toError } from './errors';
import { examine, HookCall } from './hooks';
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
    return driver.resources[this.#slot] as T;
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

  /** Undoes a loan that its caller never saw. */
  static giveBack<T>(lease: PoolLease<T>): void {
    const driver = lease.#driver!;
    lease.#driver = undefined;
    driver.listeners.returned(lease.#slot);
    registers[Register.Slot] = lease.#slot;
    driver.perform(operations.giveBack);
  }

  /** Whether `isBroken` lets a new loan stand. */
  static vet<T>(lease: PoolLease<T>, wasWaitedFor: boolean): boolean {
    return (
      lease.#driver!.callbacks.isBroken === undefined || PoolLease.#examine(lease, wasWaitedFor)
    );
  }

  static #examine<T>(lease: PoolLease<T>, wasWaitedFor: boolean): boolean {
    const driver = lease.#driver!;
    const verdict = examine(driver, lease.#slot);
    if (typeof verdict !== 'string') throw verdict;
    if (verdict === 'sound' && wasWaitedFor) {
      registers[Register.Slot] = lease.#slot;
      driver.perform(operations.approve);
    }
    return verdict === 'sound';
  }

  /** Tells the observers that the loan has begun. */
  static announce<T>(lease: PoolLease<T>, askedAt: number): void {
    lease.#driver!.listeners.lent(lease.#slot, askedAt);
  }
}

// Resolving a promise with a lease looks for `then`, and this ends the search early.
Object.defineProperty(PoolLease.prototype, 'then', { value: undefined });
