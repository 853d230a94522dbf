/** Where a resource is being borrowed. */
import { findSourceMap } from 'node:module';
import path from 'node:path';
import { fileURLToPath } from 'node:url';
import { addon } from './native';

const FRAMES = 10;
/** Generated code could otherwise bring new sites for ever. */
const MOST_SITES = 100_000;
const OWN_FOLDER = __dirname + path.sep;
const DEPENDENCY = /[\\/]node_modules[\\/]/;

const numbers = new Map<string, number>();

/** The frames of those who called `currentSite`. There are none if the `Error` class is frozen. */
function callerFrames(): NodeJS.CallSite[] {
  const { prepareStackTrace, stackTraceLimit } = Error;
  const trace: { stack?: unknown } = {};
  // Through Reflect, which does not throw when it cannot set.
  Reflect.set(Error, 'prepareStackTrace', (_: Error, sites: NodeJS.CallSite[]) => sites);
  Reflect.set(Error, 'stackTraceLimit', FRAMES);
  Error.captureStackTrace(trace, currentSite);
  const { stack } = trace;
  Reflect.set(Error, 'prepareStackTrace', prepareStackTrace);
  Reflect.set(Error, 'stackTraceLimit', stackTraceLimit);
  return Array.isArray(stack) ? stack : [];
}

/** The nearest frame in the program's own code, or failing that in a library's. */
function borrowingFrame(): NodeJS.CallSite | undefined {
  let library: NodeJS.CallSite | undefined;
  for (const frame of callerFrames()) {
    const file = frame.getFileName();
    if (!file || file.startsWith(OWN_FOLDER) || file.startsWith('node:')) continue;
    if (!DEPENDENCY.test(file)) return frame;
    library ??= frame;
  }
  return library;
}

function locate(file: string, line: number, column: number): string {
  const entry = findSourceMap(file)?.findEntry(line - 1, column - 1);
  const isMapped = entry !== undefined && 'originalSource' in entry;
  const source = isMapped ? entry.originalSource : file;
  const name = source.startsWith('file:///') ? fileURLToPath(source) : source;
  return `${name}:${isMapped ? entry.originalLine + 1 : line}`;
}

/** The addon's number for the caller's file and line; 0 if there is none. */
export function currentSite(): number {
  const frame = borrowingFrame();
  if (frame === undefined) return 0;
  const place = [frame.getFileName()!, frame.getLineNumber()!, frame.getColumnNumber()!] as const;
  const key = place.join(':');
  if (!numbers.has(key) && numbers.size < MOST_SITES) {
    numbers.set(key, addon.addSite(locate(...place)));
  }
  return numbers.get(key) ?? 0;
}
