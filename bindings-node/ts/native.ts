/** Loads the addon, and shares the registers with it. addon.ts, which is generated, says what it offers. */
import path from 'node:path';
import type * as Addon from './addon';
import { Float, Register } from './addon';
import { STAT_COUNT } from './generated';

function load(): typeof Addon {
  const platform = `${process.platform}-${process.arch}`;
  const addon = { exports: {} };
  try {
    // Not `require`, whose cache would give a second copy of this file an addon that is already attached.
    process.dlopen(addon, path.join(__dirname, `millpond.${platform}.node`));
  } catch (cause) {
    const message =
      `this copy of millpond has no binary that loads on ${platform}. To build one, install Rust ` +
      '(https://rustup.rs), run "npm install && npm pack" in a checkout of millpond on this ' +
      'platform, and install the tarball that it makes';
    throw Object.assign(new Error(message, { cause }), { code: 'ERR_MILLPOND_NO_BINARY' });
  }
  return addon.exports as typeof Addon;
}

export const addon = load();
/**
 * All pools share these, so read an answer before running any of the user's code. The files that use them
 * for each loan take them into constants, which V8 compiles in and imports it does not.
 */
export const registers = new Int32Array(Register.Count);
export const floats = new Float64Array(Float.Stats + STAT_COUNT);
export const statNumbers = floats.subarray(Float.Stats);
/** Performs the operation that is in the registers. */
export const perform = addon.attach(registers, floats);
