/** A call that is waiting for the engine, which knows it by number. */
import type { Driver } from './driver';
import { operations, Register, registers } from './native';
import { unwatch, watch } from './signals';

const waits: (Wait<unknown, unknown> | undefined)[] = [];
const vacant: number[] = [];

/** The number that the next `Wait` will take. */
export function nextWaitId(): number {
  return vacant.length === 0 ? waits.length : vacant[vacant.length - 1];
}

export function findWait(id: number): Wait<unknown, unknown> {
  return waits[id]!;
}

// One executor for every promise saves a closure on each wait.
let lastResolve: ((value: never) => void) | undefined;
function keepResolve(resolve: (value: never) => void): void {
  lastResolve = resolve;
}

/** Waits for a `V` from a pool of `T`. It keeps its number, and so its place, until `end`. */
export class Wait<T, V> {
  declare readonly id: number;
  declare driver: Driver<T>;
  /** Set while the engine has this wait in its queue. */
  declare private resolve: ((value: V | Promise<V>) => void) | undefined;

  constructor(driver: Driver<T>) {
    this.id = vacant.pop() ?? waits.length;
    this.driver = driver;
    this.resolve = undefined;
    waits[this.id] = this as Wait<unknown, unknown>;
    driver.timer.hold();
  }

  /** The engine has just queued this wait. */
  outcome(): Promise<V> {
    const promise = new Promise<V>(keepResolve);
    this.resolve = lastResolve as typeof this.resolve;
    lastResolve = undefined;
    return promise;
  }

  succeed(value: V | Promise<V>): void {
    const resolve = this.resolve!;
    this.resolve = undefined;
    resolve(value);
  }

  fail(error: unknown): void {
    this.succeed(Promise.reject(error));
  }

  moveTo(driver: Driver<T>): void {
    this.driver.timer.letGo();
    this.driver = driver;
    driver.timer.hold();
  }

  end(): void {
    waits[this.id] = undefined;
    vacant.push(this.id);
    this.driver.timer.letGo();
  }

  /** Runs `steps`, during which `signal` takes this wait out of the queue, and then ends it. */
  async during(signal: AbortSignal | undefined, steps: () => Promise<V>): Promise<V> {
    const cancel = (): void => this.cancel(signal?.reason);
    if (signal) watch(signal, cancel);
    try {
      return await steps();
    } finally {
      this.end();
      if (signal) unwatch(signal, cancel);
    }
  }

  cancel(reason: unknown): void {
    if (this.resolve === undefined) return;
    this.fail(reason);
    registers[Register.Waiter] = this.id;
    this.driver.perform(operations.cancel);
  }
}
