/**
 * What happens to a lease or a pool that is dropped and collected. A registry holds its notes strongly, so
 * they refer to a driver only weakly: its hooks may well refer to what is being watched.
 */
import { Operation } from './addon';
import type { Timer } from './timer';

/** What this file needs of a pool's driver. */
interface Owner {
  readonly resources: ({ abandon(): void } | undefined)[];
  readonly timer: Timer;
  tell(operation: Operation): unknown;
}

/**
 * The right to one slot. Its driver has it between loans and the lease during one, so it is collected only
 * with an unreleased lease. Registering each lease instead would cost more than the rest of a loan.
 */
export interface Token<Driver> {
  readonly driver: Driver;
  readonly slot: number;
}

const registry = new FinalizationRegistry<() => void>((cleanUp) => cleanUp());

/** Calls `cleanUp`, which must refer to neither, if `target` is collected before `driver`. */
function whenCollected(target: object, driver: Owner, cleanUp: (driver: Owner) => void): void {
  const reference = new WeakRef(driver);
  registry.register(target, () => {
    const survivor = reference.deref();
    if (survivor) cleanUp(survivor);
  });
}

export function newToken<Driver extends Owner>(driver: Driver, slot: number): Token<Driver> {
  const token = { driver, slot };
  whenCollected(token, driver, (survivor) => survivor.resources[slot]!.abandon());
  return token;
}

/** Closes a pool once it has been collected, and has served those who were waiting. */
export function closeWhenCollected(pool: object, driver: Owner): void {
  whenCollected(pool, driver, (survivor) =>
    survivor.timer.whenUnheld(() => survivor.tell(Operation.BeginClose)),
  );
}
