/** The two waits on a whole pool: `open` and `close`. */
import { setDeadline } from './borrowing';
import type { Driver } from './driver';
import { Answer, operations, Register, registers } from './native';
import { checkTimeout, readRequest, type Request } from './options';
import { awaited, frames } from './stack';
import type { CloseReport, WaitOptions } from './types';
import { Wait } from './wait';

const marked = new WeakSet<Promise<void>>();

function begin<T, V>(
  wait: Wait<T, V>,
  operation: () => void,
  request: Request,
  resumes: boolean,
): Promise<V> {
  const { driver } = wait;
  if (request.signal?.aborted) throw request.signal.reason;
  registers[Register.Pool] = driver.id;
  registers[Register.Waiter] = wait.id;
  setDeadline(request, resumes);
  operation();
  if (registers[Register.Answer] === Answer.Failed) throw driver.takeFailure();
  const outcome = wait.outcome();
  driver.carryOut();
  return outcome;
}

export async function open<T>(driver: Driver<T>, options: WaitOptions | undefined): Promise<void> {
  const request = readRequest(options, false);
  const wait = new Wait<T, void>(driver, request.signal);
  try {
    let first: Promise<void> | undefined = begin(wait, operations.open, request, false);
    for (; ; first = undefined) {
      try {
        return await (first ?? begin(wait, operations.open, request, true));
      } catch (error) {
        wait.moveOn(error);
      }
    }
  } finally {
    wait.end();
  }
}

/**
 * Whether one of the pool's running hooks awaits the caller. An async context could tell, but would
 * slow every promise in the process. So each such hook is awaited by a function named after the pool,
 * which then shows in the async stack of whatever the hook itself awaits.
 */
async function isAwaitedByHook<T>(driver: Driver<T>): Promise<boolean> {
  await awaited();
  const name = `hook of millpond pool ${driver.id}`;
  const { [name]: mark } = { [name]: async (hook: Promise<void>) => void (await hook) };
  for (const call of driver.calls) {
    // Only once, since V8 does not follow a promise that two functions await.
    if (call?.settled === undefined || marked.has(call.settled)) continue;
    marked.add(call.settled);
    void mark(call.settled);
  }
  return frames(Infinity, frames).some((frame) => frame.getFunctionName() === name);
}

export async function close<T>(
  driver: Driver<T>,
  options: WaitOptions | undefined,
): Promise<CloseReport> {
  const request = readRequest(options, false);
  checkTimeout(request.timeoutMs);
  driver.perform(operations.beginClose);
  // A hook would wait for itself.
  if (await isAwaitedByHook(driver)) request.timeoutMs = 0;
  const wait = new Wait<T, CloseReport>(driver, request.signal);
  try {
    return await begin(wait, operations.close, request, false);
  } finally {
    wait.end();
  }
}
