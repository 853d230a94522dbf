/** Loads the addon, and says what it takes and gives. A test compares the enums with src/registers.rs. */
import path from 'node:path';
import { STAT_COUNT } from './generated';
import type { CloseReport, PoolEvent, ResourceInfo } from './types';

export const enum Register {
  Pool,
  Slot,
  Waiter,
  Holder,
  Ending,
  HasTimeout,
  Site,
  Resume,
  Answer,
  Effect,
  EffectSlot,
  EffectWaiter,
}

export const enum Float {
  Timeout,
  Priority,
  Stats,
}

/** An answer that is not a slot. */
export const enum Answer {
  Nothing = -1,
  Queued = -2,
  Failed = -3,
  Inspect = -4,
}

export const enum Effect {
  None,
  Lend,
  Validate,
  FinishReset,
  Other,
}

export const enum Ending {
  Clean,
  Error,
  Interrupted,
  Discard,
}

/** A user's value, for the engine to judge. */
export type Raw = number | string | null | { shown: string };

export type JobHook = 'create' | 'validate' | 'finishReset' | 'destroy';

export interface Failure {
  kind: 'AcquireTimeout' | 'QueueFull' | 'Unavailable' | 'PoolClosed' | 'StaleLease' | 'Config';
  message: string;
  cause?: number;
}

export interface EventRow extends Omit<PoolEvent, 'pool' | 'error'> {
  isWarning: boolean;
  cause?: number;
}

export interface EffectRows {
  wakes?: { waiter: number; slot?: number; report?: CloseReport; failure?: Failure }[];
  overdue?: number[];
  jobs?: { hook: JobHook; slot: number }[];
  timerMs?: number;
  events?: EventRow[];
  forgotten?: number[];
}

export interface StepRow {
  kind: 'run' | 'ask' | 'commit' | 'callSetup' | 'forgetStatements' | 'refused' | 'unfit';
  text?: string;
}

export interface NativeSession {
  reset(status: string, prepared: number | undefined): StepRow | null;
  nextStep(reply: string): StepRow | null;
  explain(code: string): StepRow | null;
  noteStatement(sql: string): void;
  noteError(code: string): void;
  isInDoubt(): boolean;
  isRetired(): boolean;
}

/** Each reads the registers and answers in them. Its effects must be carried out before the next. */
type Operations = Record<
  | 'acquire'
  | 'acquireWith'
  | 'tryAcquire'
  | 'cancel'
  | 'approve'
  | 'giveBack'
  | 'release'
  | 'pass'
  | 'defer'
  | 'tick'
  | 'open'
  | 'close'
  | 'beginClose'
  | 'retireAll'
  | 'stats',
  () => void
>;

interface Addon {
  attach(registers: Int32Array, floats: Float64Array): Operations;
  callWithoutContext(callback: () => void): void;
  createPool(
    settings: [string, Raw][],
    given: { validate: boolean; reset: boolean; isBroken: boolean },
  ): { id: number; name: string } | Failure;
  freePool(pool: number): void;
  addSite(site: string): number;
  fail(byIsBroken: boolean, thrown?: [number, string]): void;
  resize(pool: number, maxSize: Raw | undefined, minSize: Raw | undefined): Failure | null;
  snapshot(pool: number): ResourceInfo[];
  isClosed(pool: number): boolean;
  takeEffects(pool: number): EffectRows;
  takeFailure(): Failure;
  refuse(name: string, value: Raw, allowed: string): Failure;
  refuseName(name: string, known: string[]): Failure;
  refuseHook(name: string, value: Raw | undefined): Failure;
  checkTimeout(value: Raw): Failure | null;
  checkPriority(value: Raw): Failure;
  unconfigured(): Failure;
  alreadyConfigured(): Failure;
  staleLease(): Failure;
  PostgresSiblings: new () => object;
  PostgresSession: new (
    siblings: object,
    setup: string | boolean,
    resetsSession: boolean,
    announcedPid: number,
    announced: [string, string][],
  ) => NativeSession;
  tagsThatDropStatements(): string[];
}

function load(): Addon {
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
  return addon.exports as Addon;
}

export const addon = load();
export const registers = new Int32Array(16);
export const floats = new Float64Array(Float.Stats + STAT_COUNT);
export const operations: Operations = { ...addon.attach(registers, floats) };
