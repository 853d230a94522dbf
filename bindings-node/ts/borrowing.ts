/** The ways to get a lease. */
import type { Driver } from './driver';
import * as holders from './holders';
import { PoolLease } from './lease';
import * as native from './native';
import { Answer, Ending, Float, Register } from './native';
import { readRequest, refuse, type Request } from './options';
import { currentSite } from './sites';
import type { AcquireOptions, Awaitable } from './types';
import { nextWaitId, upgrade, Wait, waitPlainly } from './wait';

const { floats, operations, registers } = native;
const { scope } = holders;
const PLAIN = readRequest(undefined, true);

type LoanWait<T> = Wait<T, PoolLease<T>>;

/** A wait that `resumes` keeps its deadline and its place. */
export function setDeadline({ timeoutMs }: Request, resumes: boolean): void {
  registers[Register.Resume] = resumes ? 1 : 0;
  registers[Register.HasTimeout] = timeoutMs === undefined ? 0 : 1;
  floats[Float.Timeout] = timeoutMs ?? 0;
}

/** Returns a slot or an `Answer`. The rarer paths are functions of their own, so that V8 inlines this. */
function ask<T>(driver: Driver<T>, request: Request, holder: number, waited?: LoanWait<T>): number {
  registers[Register.Pool] = driver.id;
  registers[Register.Waiter] = waited === undefined ? nextWaitId() : waited.id;
  registers[Register.Holder] = holder;
  if (request === PLAIN && waited === undefined) operations.acquire();
  else askWith(request, waited !== undefined);
  return registers[Register.Answer];
}

function askWith(request: Request, resumes: boolean): void {
  setDeadline(request, resumes);
  floats[Float.Priority] = request.priority;
  registers[Register.Site] = request.site;
  operations.acquireWith();
}

/** Sees a wait through, asking again while its resource is broken or its pool has been replaced. */
async function supervise<T>(
  wait: LoanWait<T>,
  request: Request,
  holder: number,
  first: Promise<PoolLease<T>> | undefined,
): Promise<PoolLease<T>> {
  try {
    for (; ; first = undefined) {
      let lease: PoolLease<T>;
      try {
        lease = await (first ?? askAgain(wait, request, holder));
      } catch (error) {
        wait.moveOn(error);
        continue;
      }
      giveBackIfAborted(lease, request.signal, false);
      if (PoolLease.vet(lease, true)) return lease;
    }
  } finally {
    wait.end();
  }
}

function askAgain<T>(wait: LoanWait<T>, request: Request, holder: number): Awaitable<PoolLease<T>> {
  const { driver } = wait;
  if (request.signal?.aborted) throw request.signal.reason;
  const answer = ask(driver, request, holder, wait);
  if (answer === Answer.Failed) throw driver.takeFailure();
  const outcome = answer === Answer.Queued ? wait.outcome() : new PoolLease(driver, answer);
  driver.carryOut();
  return outcome;
}

/** The engine has just queued this request. */
function beginWait<T>(driver: Driver<T>, request: Request, holder: number): Promise<PoolLease<T>> {
  const { signal, priority } = request;
  if (signal === undefined && priority === 0 && !driver.vetsLoans) {
    return waitPlainly(driver);
  }
  return waitSupervised(driver, request, holder);
}

function waitSupervised<T>(
  driver: Driver<T>,
  request: Request,
  holder: number,
): Promise<PoolLease<T>> {
  const wait: LoanWait<T> = new Wait(driver, request.signal);
  return supervise(wait, request, holder, wait.outcome());
}

/** Readies a wait to follow its pool's successor. Its ticket has all that a plain request asked for. */
export function prepareToMove<T>(driver: Driver<T>, id: number): void {
  upgrade(driver, id, (wait: LoanWait<T>, outcome) => supervise(wait, PLAIN, 0, outcome));
}

function giveBackIfAborted<T>(
  lease: PoolLease<T>,
  signal: AbortSignal | null | undefined,
  isVetted: boolean,
): void {
  if (!signal?.aborted) return;
  PoolLease.giveBack(lease, isVetted);
  throw signal.reason;
}

function borrow<T>(driver: Driver<T>, request: Request, holder: number): Promise<PoolLease<T>> {
  for (;;) {
    if (request.signal?.aborted) throw request.signal.reason;
    const answer = ask(driver, request, holder);
    if (answer === Answer.Failed) throw driver.takeFailure();
    if (answer === Answer.Queued) {
      const outcome = beginWait(driver, request, holder);
      driver.carryOut();
      return outcome;
    }
    driver.carryOut();
    const lease = new PoolLease(driver, answer);
    if (PoolLease.vet(lease, false)) return Promise.resolve(lease);
  }
}

/** `borrow`, with whatever tracing and observing the pool has turned on. */
function borrowWatched<T>(driver: Driver<T>, given: Request, id: number): Promise<PoolLease<T>> {
  const request = driver.recordsSites ? { ...given, site: currentSite() } : given;
  const observed = (holder: number): Promise<PoolLease<T>> => {
    if (driver.listeners.observers.size === 0) return borrow(driver, request, holder);
    const askedAt = performance.now();
    return borrow(driver, request, holder).then((lease) => {
      PoolLease.announce(lease, askedAt);
      return lease;
    });
  };
  return driver.traceBorrows ? holders.follow(observed) : observed(id);
}

function isWatched<T>(driver: Driver<T>): boolean {
  return driver.recordsSites || driver.listeners.lentAt !== undefined;
}

export function acquire<T>(
  driver: Driver<T>,
  options: AcquireOptions | undefined,
  holder = scope.holder,
): Promise<PoolLease<T>> {
  try {
    const request = options === undefined ? PLAIN : readRequest(options, true);
    if (isWatched(driver)) return borrowWatched(driver, request, holder);
    return borrow(driver, request, holder);
  } catch (error) {
    return Promise.reject(error);
  }
}

function borrowNow<T>(driver: Driver<T>, site: number, holder: number): PoolLease<T> | null {
  for (;;) {
    registers[Register.Pool] = driver.id;
    registers[Register.Holder] = holder;
    registers[Register.Site] = site;
    operations.tryAcquire();
    const answer = registers[Register.Answer];
    if (answer === Answer.Failed) throw driver.takeFailure();
    driver.carryOut();
    if (answer === Answer.Nothing) return null;
    const lease = new PoolLease(driver, answer);
    if (PoolLease.vet(lease, false)) return lease;
  }
}

function borrowNowWatched<T>(driver: Driver<T>): PoolLease<T> | null {
  const site = driver.recordsSites ? currentSite() : 0;
  const lease = driver.traceBorrows
    ? holders.followNow((holder) => borrowNow(driver, site, holder))
    : borrowNow(driver, site, scope.holder);
  if (lease) PoolLease.announce(lease, performance.now());
  return lease;
}

export function tryAcquire<T>(driver: Driver<T>): PoolLease<T> | null {
  return isWatched(driver) ? borrowNowWatched(driver) : borrowNow(driver, 0, scope.holder);
}

function callAs<T, R>(holder: number, body: (resource: T) => R, resource: T): R {
  const outer = scope.holder;
  scope.holder = holder;
  try {
    return body(resource);
  } finally {
    scope.holder = outer;
  }
}

export async function use<T, R>(
  driver: Driver<T>,
  body: (resource: T) => Awaitable<R>,
  options: AcquireOptions | undefined,
): Promise<R> {
  if (typeof body !== 'function') {
    throw refuse("use's first argument", body, 'a function that takes the resource');
  }
  const holder = scope.holder || holders.newHolder();
  const signal = options?.signal;
  const lease = await acquire(driver, options, holder);
  giveBackIfAborted(lease, signal, true);
  let ending: Ending | undefined;
  try {
    return await callAs(holder, body, lease.resource);
  } catch (error) {
    ending = PoolLease.endingAfter(lease, error, signal?.aborted === true);
    throw error;
  } finally {
    ending ??= signal?.aborted ? Ending.Interrupted : Ending.Clean;
    const reset = PoolLease.endScope(lease, ending);
    if (reset !== undefined) await reset;
  }
}
