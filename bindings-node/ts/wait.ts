/** The calls that are waiting for the engine, which knows them by number. */
import type { Driver } from './driver';
import { PoolClosedError } from './errors';
import { operations, Register, registers } from './native';
import { unwatch, watch } from './signals';

type Resolve = (outcome: unknown) => void;

/** A wait that ends with its first outcome is only a function, which saves a busy pool time. */
const waits: (Resolve | Wait<unknown, unknown> | undefined)[] = [];
const vacant: number[] = [];

/** The number that the next wait will take. */
export function nextWaitId(): number {
  return vacant.length === 0 ? waits.length : vacant[vacant.length - 1];
}

function occupy<T>(driver: Driver<T>): number {
  driver.timer.hold();
  return vacant.pop() ?? waits.length;
}

function vacate<T>(driver: Driver<T>, id: number): void {
  waits[id] = undefined;
  vacant.push(id);
  driver.timer.letGo();
}

/** The engine has just queued a call that needs nothing but its outcome. */
export function waitPlainly<T, V>(driver: Driver<T>): Promise<V> {
  const id = occupy(driver);
  return new Promise<V>((resolve) => {
    waits[id] = resolve as Resolve;
  });
}

/** Gives a wait its outcome. A failure is a rejected promise. */
export function settle<T>(driver: Driver<T>, id: number, outcome: unknown): void {
  const wait = waits[id]!;
  if (typeof wait === 'function') {
    vacate(driver, id);
    wait(outcome);
  } else {
    wait.settle(outcome);
  }
}

/** If wait `id` is a plain one, makes it a `Wait`, and has `carryOn` decide how it ends. */
export function upgrade<T, V>(
  driver: Driver<T>,
  id: number,
  carryOn: (wait: Wait<T, V>, outcome: Promise<V>) => Promise<V>,
): void {
  const resolve = waits[id];
  if (typeof resolve !== 'function') return;
  // The number that was vacated last is taken first.
  vacate(driver, id);
  const wait = new Wait<T, V>(driver, undefined);
  resolve(carryOn(wait, wait.outcome()));
}

/** Waits for a `V` from a pool of `T`. It keeps its number, and so its place, until `end`. */
export class Wait<T, V> {
  readonly id: number;
  driver: Driver<T>;
  readonly #signal: AbortSignal | undefined;
  /** Set while the engine has this wait in its queue. */
  #resolve: Resolve | undefined;

  constructor(driver: Driver<T>, signal: AbortSignal | undefined) {
    this.id = occupy(driver);
    this.driver = driver;
    this.#signal = signal;
    waits[this.id] = this as Wait<unknown, unknown>;
    if (signal !== undefined) watch(signal, this);
  }

  /** The engine has just queued this wait. */
  outcome(): Promise<V> {
    return new Promise<V>((resolve) => {
      this.#resolve = resolve as Resolve;
    });
  }

  settle(outcome: unknown): void {
    const resolve = this.#resolve!;
    this.#resolve = undefined;
    resolve(outcome);
  }

  /** Leaves the queue, unless the outcome has already come. */
  abort(): void {
    if (this.#resolve === undefined) return;
    this.settle(Promise.reject(this.#signal?.reason));
    registers[Register.Waiter] = this.id;
    this.driver.perform(operations.cancel);
  }

  /** Moves to the pool that replaced this one, if that is why the wait failed. Otherwise throws. */
  moveOn(failure: unknown): void {
    const { successor, timer } = this.driver;
    if (!(failure instanceof PoolClosedError && successor)) throw failure;
    timer.letGo();
    this.driver = successor;
    successor.timer.hold();
  }

  end(): void {
    vacate(this.driver, this.id);
    if (this.#signal !== undefined) unwatch(this.#signal, this);
  }
}
