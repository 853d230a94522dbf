/** A pool's one timer. It keeps the process alive, and the pool from being collected, only while a call waits. */
import timers from 'node:timers';
import { detached } from './context';

// These are saved at load, since the engine's clock does not follow a test's fake timers.
const { setTimeout, clearTimeout } = timers;
const { nextTick } = process;
/** Node fires a longer delay at once. An early tick is harmless. */
const LONGEST_DELAY_MS = 2 ** 31 - 1;

interface Ticking {
  tick(): void;
}

function fire(owner: WeakRef<Ticking>): void {
  owner.deref()?.tick();
}

export class Timer {
  readonly #owner: WeakRef<Ticking>;
  /** A waiter has only a promise, which would never settle if its pool were collected. */
  #heldOwner: Ticking | undefined;
  #timeout: NodeJS.Timeout | undefined;
  #holds = 0;
  #isUnrefDue = false;
  #onUnheld: (() => void) | undefined;

  constructor(owner: Ticking) {
    this.#owner = new WeakRef(owner);
  }

  /** An infinite delay stops it. */
  set(delayMs: number): void {
    clearTimeout(this.#timeout);
    this.#timeout = undefined;
    if (delayMs === Infinity) return;
    const delay = Math.min(Math.ceil(delayMs), LONGEST_DELAY_MS);
    this.#timeout = detached.runInAsyncScope(() => setTimeout(fire, delay, this.#owner));
    if (this.#heldOwner === undefined) this.#timeout.unref();
  }

  hold(): void {
    if (this.#holds++ > 0 || this.#heldOwner !== undefined) return;
    this.#heldOwner = this.#owner.deref();
    this.#timeout?.ref();
  }

  letGo(): void {
    if (--this.#holds === 0 && !this.#isUnrefDue) this.#unrefSoon();
  }

  /** Calls `callback` as soon as no call is waiting. */
  whenUnheld(callback: () => void): void {
    if (this.#heldOwner === undefined) callback();
    else this.#onUnheld = callback;
  }

  /** Lets the process go a little later, since the next wait often begins before the event loop turns. */
  #unrefSoon(): void {
    this.#isUnrefDue = true;
    nextTick(() => {
      this.#isUnrefDue = false;
      if (this.#holds > 0) return;
      this.#heldOwner = undefined;
      this.#timeout?.unref();
      this.#onUnheld?.();
    });
  }
}
