/** A pool's one timer. It keeps the process alive, and the pool from being collected, only while a call waits. */
import timers from 'node:timers';
import { detached } from './context';
import { ConfigError } from './errors';

/** The timer functions, unless sinon, which Jest and Vitest also use, has marked them as its fakes. */
function findRealTimers() {
  const { setTimeout, clearTimeout } = timers;
  const found = { setTimeout, clearTimeout, nextTick: process.nextTick };
  return Object.values(found).some((it) => 'clock' in it) ? undefined : found;
}

/** Saved as early as can be, since the engine's clock does not follow a test's fake timers. */
let real = findRealTimers();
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
    real ??= findRealTimers();
    if (real === undefined) {
      throw new ConfigError(
        'millpond was first loaded under fake timers, so its timeouts would never fire; ' +
          'load it before you install them, and it keeps to real time',
      );
    }
    this.#owner = new WeakRef(owner);
  }

  /** An infinite delay stops it. */
  set(delayMs: number): void {
    real!.clearTimeout(this.#timeout);
    this.#timeout = undefined;
    if (delayMs === Infinity) return;
    const delay = Math.min(Math.ceil(delayMs), LONGEST_DELAY_MS);
    this.#timeout = detached.runInAsyncScope(() => real!.setTimeout(fire, delay, this.#owner));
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
    real!.nextTick(() => {
      this.#isUnrefDue = false;
      if (this.#holds > 0) return;
      this.#heldOwner = undefined;
      this.#timeout?.unref();
      this.#onUnheld?.();
    });
  }
}
