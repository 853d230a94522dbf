/** Sorts users' arguments by type. Their values are the engine's to judge. */
import { types } from 'node:util';
import type { Raw } from './addon';
import { ConfigError, show, toError } from './errors';
import { addon } from './native';
import type { AcquireOptions, Observer, PoolOptions, Sizes } from './types';

/** The user's functions, each bound to the options. One that was left out or `null` is `undefined`. */
export type Callbacks<T> = {
  [Name in (typeof CALLBACKS)[number]]: NonNullable<PoolOptions<T>[Name]> | undefined;
};

/** One call's options. */
export interface Request {
  timeoutMs: number | undefined;
  priority: number;
  signal: AbortSignal | undefined;
  /** The number of the borrower's place in the code, or 0. */
  site: number;
}

const SYNCHRONOUS = ['isBroken', 'lend', 'revoke', 'keepOn'] as const;
const CALLBACKS = [
  'create',
  'destroy',
  'validate',
  'reset',
  'finishReset',
  'onEvent',
  ...SYNCHRONOUS,
] as const;
const NOT_SETTINGS = new Set<string>([...CALLBACKS, 'traceBorrows']);

function toRaw(value: unknown): Raw {
  const isPlain = value === null || typeof value === 'number' || typeof value === 'string';
  return isPlain ? value : { shown: show(value) };
}

/** A list of one value or none, since an optional argument would not tell `null` from `undefined`. */
function ifGiven(value: unknown): Raw[] {
  return value === undefined ? [] : [toRaw(value)];
}

export function refuse(name: string, value: unknown, allowed: string): Error {
  return toError(addon.refuse(name, toRaw(value), allowed));
}

export function asyncHook(name: (typeof SYNCHRONOUS)[number]): ConfigError {
  const advice = name === 'isBroken' ? '; put a check that does I/O in validate' : '';
  return new ConfigError(`${name} must answer at once, not with a promise${advice}`);
}

export function readFlag(name: string, value: unknown): boolean | undefined {
  if (value === undefined || typeof value === 'boolean') return value;
  throw refuse(name, value, 'true or false');
}

/** What `for...in` finds, and the getters of a class, which it does not. */
function namesIn(options: object): Set<string> {
  const names = new Set<string>();
  for (const name in options) names.add(name);
  for (let it = options; Object.getPrototypeOf(it) !== null; it = Object.getPrototypeOf(it)) {
    for (const [name, { get }] of Object.entries(Object.getOwnPropertyDescriptors(it))) {
      if (get) names.add(name);
    }
  }
  return names;
}

export function readSettings(options: unknown, ignored: string | undefined): [string, Raw][] {
  if (typeof options !== 'object' || options === null) {
    throw refuse('the options', options, 'an object with create and destroy');
  }
  const settings: [string, Raw][] = [];
  for (const name of namesIn(options)) {
    if (NOT_SETTINGS.has(name) || name === ignored) continue;
    const value: unknown = options[name as keyof object];
    if (value !== undefined) settings.push([name, toRaw(value)]);
  }
  return settings;
}

export function readCallbacks<T>(options: PoolOptions<T>): Callbacks<T> {
  for (const name of SYNCHRONOUS) if (types.isAsyncFunction(options[name])) throw asyncHook(name);
  if (options.revoke && !options.lend) {
    throw new ConfigError('revoke ends what lend began, so it needs a lend hook');
  }
  const read = (name: (typeof CALLBACKS)[number]): unknown => {
    const hook = options[name];
    if (typeof hook === 'function') return hook.bind(options);
    const mayBeAbsent = name !== 'create' && (hook === null || name !== 'destroy');
    if (mayBeAbsent && (hook === null || hook === undefined)) return undefined;
    throw toError(addon.refuseHook(name, ifGiven(hook)));
  };
  return Object.fromEntries(CALLBACKS.map((name) => [name, read(name)])) as unknown as Callbacks<T>;
}

/** Has the engine judge a call's values ahead of the call. Numbers can be left for the call itself. */
export function checkCall(timeoutMs: unknown, priority: unknown = 0): void {
  const failure = addon.checkCall(toRaw(timeoutMs ?? null), toRaw(priority));
  if (failure) throw toError(failure);
}

export function readRequest(options: AcquireOptions | undefined, takesPriority: boolean): Request {
  if (options === undefined || options === null) return readRequest({}, takesPriority);
  if (typeof options !== 'object' || 'aborted' in options) {
    throw refuse('the options', options, 'an object such as { timeoutMs, signal }');
  }
  for (const name in options) {
    const isKnown =
      name === 'timeoutMs' || name === 'signal' || (name === 'priority' && takesPriority);
    if (isKnown) continue;
    const known = takesPriority ? ['timeoutMs', 'signal', 'priority'] : ['timeoutMs', 'signal'];
    throw toError(addon.refuseName(name, known));
  }
  const { timeoutMs, priority = 0, signal } = options;
  const areNumbers = typeof (timeoutMs ?? 0) === 'number' && typeof priority === 'number';
  if (!areNumbers) checkCall(timeoutMs, priority);
  if (signal !== undefined && signal !== null && typeof signal.addEventListener !== 'function') {
    throw refuse('signal', signal, 'an AbortSignal');
  }
  return {
    timeoutMs: timeoutMs === null ? Infinity : timeoutMs,
    priority,
    signal: signal ?? undefined,
    site: 0,
  };
}

export function readObserver(observer: Observer): Observer {
  const methods = [observer?.onAcquire, observer?.onRelease, observer?.onEvent];
  const given = methods.filter((method) => method !== undefined && method !== null);
  if (given.length > 0 && given.every((method) => typeof method === 'function')) return observer;
  throw refuse('an observer', observer, 'an object with onAcquire, onRelease or onEvent functions');
}

/** The new `maxSize` and `minSize`. */
export function readSizes(sizes: number | Sizes): [Raw[], Raw[]] {
  if (typeof sizes !== 'object' || sizes === null) return [[toRaw(sizes)], []];
  const known = ['maxSize', 'minSize'];
  const unknown = Object.keys(sizes).find((name) => !known.includes(name));
  if (unknown !== undefined) throw toError(addon.refuseName(unknown, known));
  return [ifGiven(sizes.maxSize), ifGiven(sizes.minSize)];
}
