/** Reads a pool's stats from the registers. */
import * as native from './native';
import { Float, Register } from './native';
import type { Stats } from './types';

const { floats, operations, registers } = native;

/** Floored, so that V8 stores it in the object and allocates no number for it. */
function count(register: Float): number {
  return Math.floor(floats[register]);
}

export function readStats(pool: number): Stats {
  registers[Register.Pool] = pool;
  operations.stats();
  return {
    size: count(Float.Size),
    idle: count(Float.Idle),
    inUse: count(Float.InUse),
    creating: count(Float.Creating),
    waiting: count(Float.Waiting),
    stuck: count(Float.Stuck),
    breakerOpen: floats[Float.BreakerOpen] !== 0,
    minSize: count(Float.MinSize),
    maxSize: count(Float.MaxSize),
    maxIdle: count(Float.MaxIdle),
    acquired: count(Float.Acquired),
    waited: count(Float.Waited),
    waitTimeMs: floats[Float.WaitTimeMs],
    timeouts: count(Float.Timeouts),
    created: count(Float.Created),
    createTimeMs: floats[Float.CreateTimeMs],
    createFailures: count(Float.CreateFailures),
    destroyed: count(Float.Destroyed),
    leaks: count(Float.Leaks),
  };
}
