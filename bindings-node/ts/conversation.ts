/**
 * A call to borrow, open or close. At each step the core says what is needed next, and this file does it:
 * it waits, runs `isBroken`, or hands over the result.
 */
import { AsyncResource } from 'node:async_hooks';
import { Float, Next, Operation, Register } from './addon';
import type { Driver } from './driver';
import { toError } from './errors';
import { PoolLease } from './lease';
import * as native from './native';
import type { Request } from './options';
import { rejectWithAsyncStack } from './promises';
import { unwatch, watch } from './signals';

const { addon, floats, registers } = native;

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
let callerCount = 0;

/** Returns the result, or a promise of it if the call must wait. `holder` says who is borrowing. */
export function beginCall<T, Result>(
  driver: Driver<T>,
  operation: Operation,
  request: Request | undefined,
  holder: number,
): Result | Promise<Result> {
  registers[Register.Holder] = holder;
  registers[Register.HasOptions] = request === undefined ? 0 : 1;
  if (request !== undefined) writeOptions(request);
  driver.perform(operation);
  return follow(driver, request?.signal, false) as Result | Promise<Result>;
}

function writeOptions({ timeoutMs, priority, signal, site }: Request): void {
  if (signal?.aborted) throw signal.reason;
  registers[Register.HasTimeout] = timeoutMs === undefined ? 0 : 1;
  floats[Float.TimeoutMs] = timeoutMs ?? 0;
  floats[Float.Priority] = priority;
  registers[Register.Site] = site;
}

/** Does what the registers say. The two usual steps are apart from the rest, so that V8 inlines them. */
function follow<T>(driver: Driver<T>, signal: Signal, hasWaited: boolean): unknown {
  const next = registers[Register.Next];
  let result: unknown;
  if (next === Next.Lend) result = new PoolLease(driver, registers[Register.Slot]);
  else if (next === Next.Wait) result = wait(driver, signal);
  else return followOtherSteps(driver, signal, hasWaited);
  driver.carryOut();
  return result;
}

function followOtherSteps<T>(driver: Driver<T>, signal: Signal, hasWaited: boolean): unknown {
  const id = registers[Register.Conversation];
  try {
    for (;;) {
      switch (registers[Register.Next]) {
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
  registers[Register.Conversation] = id;
  driver.perform(operation);
}

function checkBroken<T>(driver: Driver<T>, id: number): void {
  const answer = driver.resources[registers[Register.Slot]]!.checkBroken();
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
  const promise = new Promise(keepResolver);
  if (signal !== undefined || driver.hasLoanHooks) keepCaller(driver, signal);
  driver.timer.hold();
  return promise;
}

function keepResolver(resolve: (result: unknown) => void): void {
  resolvers[registers[Register.Conversation]] = resolve;
}

function keepCaller<T>(driver: Driver<T>, signal: Signal): void {
  const id = registers[Register.Conversation];
  const context = driver.hasLoanHooks ? new AsyncResource('millpond.wait') : undefined;
  const caller = { signal, context, onAbort: () => abort(driver, id, signal!) };
  callers[id] = caller;
  callerCount++;
  if (signal) watch(signal, caller.onAbort);
}

/** Returns the function that settles the wait's promise. Take it first, since the number may be reused. */
function takeResolver<T>(driver: Driver<T>, id: number): (result: unknown) => void {
  const resolve = resolvers[id]!;
  resolvers[id] = undefined;
  driver.timer.letGo();
  return resolve;
}

function takeCaller(id: number): Caller | undefined {
  const caller = callers[id];
  if (caller === undefined) return undefined;
  callers[id] = undefined;
  callerCount--;
  if (caller.signal) unwatch(caller.signal, caller.onAbort);
  return caller;
}

/** The engine has ended a wait. The registers say which, and what follows. */
export function wake<T>(driver: Driver<T>): void {
  const id = registers[Register.Conversation];
  const resolve = takeResolver(driver, id);
  const isPlainLoan = registers[Register.Next] === Next.Lend && callerCount === 0;
  resolve(isPlainLoan ? new PoolLease(driver, registers[Register.Slot]) : resume(driver, id));
}

function resume<T>(driver: Driver<T>, id: number): unknown {
  const { signal, context } = takeCaller(id) ?? {};
  try {
    if (context === undefined) return follow(driver, signal, true);
    return context.runInAsyncScope(follow<T>, null, driver, signal, true);
  } catch (error) {
    return Promise.reject(error);
  }
}

function abort<T>(driver: Driver<T>, id: number, signal: AbortSignal): void {
  report(driver, id, Operation.GiveUp);
  // If the core still says to wait, the wake is already on its way.
  if (registers[Register.Next] === Next.Wait) return;
  takeCaller(id);
  takeResolver(driver, id)(Promise.reject(signal.reason));
  driver.carryOut();
}
