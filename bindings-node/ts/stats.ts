/** Reads a pool's stats from the registers. */
import { type Stats, toStats } from './generated';
import * as native from './native';
import { Float, Register } from './native';

const { floats, operations, registers } = native;
const numbers = floats.subarray(Float.Stats);

export function readStats(pool: number): Stats {
  registers[Register.Pool] = pool;
  operations.stats();
  return toStats(numbers);
}
