/** Two things that the language leaves out. */

export function isThenable(value: unknown): value is PromiseLike<unknown> {
  return typeof (value as PromiseLike<unknown> | undefined)?.then === 'function';
}

/** Makes its error only once the callers have had time to await it, so that the stack shows who they are. */
export async function rejectWithAsyncStack(makeError: () => Error): Promise<never> {
  await Promise.resolve().then();
  throw makeError();
}
