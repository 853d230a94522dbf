/**
 * A call to borrow, open or close. At each step the core says what is needed next, and this file does it:
 * it waits, runs `isBroken`, or hands over the result.
 */
import { AsyncResource } from 'node:async_hooks';
import { Float, Next, Operation, Register } from './addon';
import type { Driver } from './driver';
import { toError } from './errors';
import { PoolLease } from './lease';
import { addon, read, write, writeFloat } from './native';
import type { Request } from './options';
import { rejectWithAsyncStack } from './promises';
import { unwatch, watch } from './signals';

type Signal = AbortSignal | undefined;

/** What a waiting call keeps if it has a signal, or if hooks must see its loan. */
interface Caller {
  signal: Signal;
  onAbort(): void;
  /** The caller's async context. Without it, those hooks would see that of whoever ended the wait. */
  context: AsyncResource | undefined;
}

// The waiting calls, by the number of their conversation.
const resolvers: (((result: unknown) => void) | undefined)[] = [];
const callers: (Caller | undefined)[] = [];

/** Returns the result, or a promise of it if the call must wait. `holder` and `site` say who is borrowing. */
export function converse<T, Result>(
  driver: Driver<T>,
  operation: Operation,
  { timeoutMs, priority, signal }: Request,
  holder = 0,
  site = 0,
): Result | Promise<Result> {
  if (signal?.aborted) throw signal.reason;
  write(Register.HasTimeout, timeoutMs === undefined ? 0 : 1);
  writeFloat(Float.TimeoutMs, timeoutMs ?? 0);
  writeFloat(Float.Priority, priority);
  write(Register.Holder, holder);
  write(Register.Site, site);
  driver.perform(operation);
  return follow(driver, signal, false) as Result | Promise<Result>;
}

/** Does what the registers say. The two usual steps are apart from the rest, so that V8 inlines them. */
function follow<T>(driver: Driver<T>, signal: Signal, hasWaited: boolean): unknown {
  const next = read(Register.Next);
  let result: unknown;
  if (next === Next.Lend) result = new PoolLease(driver, read(Register.Slot));
  else if (next === Next.Wait) result = wait(driver, signal);
  else return followOtherSteps(driver, signal, hasWaited);
  driver.carryOut();
  return result;
}

function followOtherSteps<T>(driver: Driver<T>, signal: Signal, hasWaited: boolean): unknown {
  const id = read(Register.Conversation);
  try {
    for (;;) {
      switch (read(Register.Next)) {
        case Next.CheckBroken:
          checkBroken(driver, id);
          break;
        case Next.AskAgain:
          // Only waiters move. To a new call, a pool that was replaced is simply closed.
          if (hasWaited && driver.successor) return move(driver.successor, id, signal);
          askAgain(driver, id, signal);
          break;
        case Next.Done:
          return null;
        case Next.Closed:
          return addon.takeReport();
        case Next.Fail:
          return fail(driver, hasWaited);
        default:
          return follow(driver, signal, hasWaited);
      }
    }
  } finally {
    driver.carryOut();
  }
}

function report<T>(driver: Driver<T>, id: number, operation: Operation): void {
  write(Register.Conversation, id);
  driver.perform(operation);
}

function checkBroken<T>(driver: Driver<T>, id: number): void {
  const answer = driver.resources[read(Register.Slot)]!.checkBroken();
  report(driver, id, answer ? Operation.LoanIsBroken : Operation.LoanIsSound);
  if (typeof answer === 'boolean') return;
  report(driver, id, Operation.GiveUp);
  throw answer;
}

function askAgain<T>(driver: Driver<T>, id: number, signal: Signal): void {
  report(driver, id, signal?.aborted ? Operation.GiveUp : Operation.AskAgain);
  if (signal?.aborted) throw signal.reason;
}

async function move<T>(successor: Driver<T>, id: number, signal: Signal): Promise<unknown> {
  // Not within `replace` itself, whose caller may be about to replace that pool too.
  await Promise.resolve();
  askAgain(successor, id, signal);
  return follow(successor, signal, true);
}

function fail<T>(driver: Driver<T>, hasWaited: boolean): Promise<never> {
  const failure = addon.takeFailure();
  const cause = driver.thrown(failure.cause);
  if (!hasWaited) throw toError(failure, cause);
  return rejectWithAsyncStack(() => toError(failure, cause));
}

function wait<T>(driver: Driver<T>, signal: Signal): Promise<unknown> {
  const id = read(Register.Conversation);
  const promise = new Promise((resolve) => (resolvers[id] = resolve));
  callers[id] = signal || driver.hasLoanHooks ? noteCaller(driver, id, signal) : undefined;
  driver.timer.hold();
  return promise;
}

function noteCaller<T>(driver: Driver<T>, id: number, signal: Signal): Caller {
  const context = driver.hasLoanHooks ? new AsyncResource('millpond.wait') : undefined;
  const caller = { signal, context, onAbort: () => abort(driver, id, signal!) };
  if (signal) watch(signal, caller.onAbort);
  return caller;
}

/** Returns the function that settles the wait's promise. */
function endWait<T>(driver: Driver<T>, id: number): (result: unknown) => void {
  const resolve = resolvers[id]!;
  const caller = callers[id];
  resolvers[id] = callers[id] = undefined;
  if (caller?.signal) unwatch(caller.signal, caller.onAbort);
  driver.timer.letGo();
  return resolve;
}

/** The engine has ended a wait, and the registers say which, and what follows. */
export function wake<T>(driver: Driver<T>): void {
  const id = read(Register.Conversation);
  const caller = callers[id];
  const resolve = endWait(driver, id);
  try {
    if (caller?.context === undefined) resolve(follow(driver, caller?.signal, true));
    else resolve(caller.context.runInAsyncScope(follow<T>, null, driver, caller.signal, true));
  } catch (error) {
    resolve(Promise.reject(error));
  }
}

function abort<T>(driver: Driver<T>, id: number, signal: AbortSignal): void {
  report(driver, id, Operation.GiveUp);
  // If the core still says to wait, the wake is already on its way.
  if (read(Register.Next) !== Next.Wait) endWait(driver, id)(Promise.reject(signal.reason));
  driver.carryOut();
}
