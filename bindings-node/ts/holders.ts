/**
 * Who is asking, so that a timeout can say that the caller itself holds a resource.
 *
 * Node does not identify tasks, so this file numbers the holders itself. It always knows a call that is made
 * directly from the body of `use`. Tracing a holder further takes promise hooks, which slow every promise
 * in the process, so only `traceBorrows` turns them on. AsyncLocalStorage would not do: a store entered in
 * `acquire` would also mark the code that started the borrower.
 */
import { promiseHooks } from 'node:v8';
import type { Lease } from './types';

interface Task {
  id: number;
  leases: Lease<unknown>[];
}

/** The holder whose `use` body is on the stack, or 0. */
let holderOnStack = 0;
let lastHolder = 0;
let running: Task | undefined;
let isTracing = false;
/** Whatever continues one of these promises belongs to its task. */
const granted = new WeakMap<Promise<unknown>, Task>();
const owners = new WeakMap<Promise<unknown>, Task>();

export function currentHolder(): number {
  return holderOnStack;
}

export function callAs<T, R>(holder: number, body: (resource: T) => R, resource: T): R {
  const outer = holderOnStack;
  holderOnStack = holder;
  try {
    return body(resource);
  } finally {
    holderOnStack = outer;
  }
}

export function newHolder(): number {
  return (lastHolder = (lastHolder & 0x1fffffff) + 1);
}

function startTracing(): void {
  isTracing = true;
  promiseHooks.createHook({
    init(promise, parent) {
      const task = granted.get(parent) ?? running;
      if (task) owners.set(promise, task);
    },
    before(promise) {
      running = owners.get(promise);
    },
    after() {
      running = undefined;
    },
  });
}

/** A task that holds nothing gets a new number, so that it is not mistaken for the borrowers that it starts. */
function currentTask(): Task {
  while (running?.leases.at(-1)?.released) running.leases.pop();
  return running?.leases.length ? running : { id: newHolder(), leases: [] };
}

/** For `tryAcquire`. It has no promise to mark, so its lease can join a running task but cannot begin one. */
export function borrowNowAsTask<L extends Lease<unknown>>(
  borrow: (holder: number) => L | null,
): L | null {
  const task = currentTask();
  const lease = borrow(task.id);
  if (lease && task === running) task.leases.push(lease);
  return lease;
}

/** Borrows as the running task, and counts whatever awaits the lease as that task. */
export function borrowAsTask<L extends Lease<unknown>>(
  borrow: (holder: number) => L | Promise<L>,
): Promise<L> {
  if (!isTracing) startTracing();
  const task = currentTask();
  const promise = Promise.resolve(borrow(task.id)).then((lease) => {
    task.leases.push(lease);
    return lease;
  });
  granted.set(promise, task);
  return promise;
}
