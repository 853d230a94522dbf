/** V8's view of who is calling: the running functions, then the async ones that await them. */

/** At most `limit` frames, from the caller of `above` on. None where the intrinsics are frozen. */
export function frames(
  limit: number,
  above: (...parameters: never[]) => unknown,
): NodeJS.CallSite[] {
  const { prepareStackTrace, stackTraceLimit } = Error;
  const trace: { stack?: unknown } = {};
  // Through Reflect, which does not throw when it cannot set.
  Reflect.set(Error, 'prepareStackTrace', (_: Error, sites: NodeJS.CallSite[]) => sites);
  Reflect.set(Error, 'stackTraceLimit', limit);
  Error.captureStackTrace(trace, above);
  const { stack } = trace;
  Reflect.set(Error, 'prepareStackTrace', prepareStackTrace);
  Reflect.set(Error, 'stackTraceLimit', stackTraceLimit);
  return Array.isArray(stack) ? stack : [];
}

/** Resolves once the callers of the running async function have had their turn to await it. */
export function awaited(): Promise<void> {
  return Promise.resolve().then();
}
