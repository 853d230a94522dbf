/** The calls that are waiting for the engine, which knows them by number. */
import type { Driver } from './driver';
import { PoolClosedError } from './errors';
import { operations, Register, registers } from './native';
import { unwatch, watch } from './signals';

type Resolve = (outcome: unknown) => void;

/** A wait that ends with its first outcome is only a function, which saves a busy pool time. */
const waits: (Resolve | Wait<unknown, unknown> | number)[] = [];
/** The vacant numbers form a list: each one's entry is the next, and the last is `waits.length`. */
let firstVacant = 0;

/** The number that the next wait will take. */
export function nextWaitId(): number {
  return firstVacant;
}

function occupy(wait: Resolve | Wait<unknown, unknown>): void {
  const id = firstVacant;
  firstVacant = id < waits.length ? (waits[id] as number) : id + 1;
  waits[id] = wait;
}

function vacate<T>(driver: Driver<T>, id: number): void {
  waits[id] = firstVacant;
  firstVacant = id;
  driver.timer.letGo();
}

/** The engine has just queued a call that needs nothing but its outcome. */
export function waitPlainly<T, V>(driver: Driver<T>): Promise<V> {
  driver.timer.hold();
  return new Promise<unknown>(occupy) as Promise<V>;
}

/** Gives a wait its outcome. A failure is a rejected promise. */
export function settle<T>(driver: Driver<T>, id: number, outcome: unknown): void {
  const wait = waits[id] as Resolve | Wait<unknown, unknown>;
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
    this.id = firstVacant;
    this.driver = driver;
    this.#signal = signal;
    occupy(this as Wait<unknown, unknown>);
    driver.timer.hold();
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
