/** One listener for each signal, however many wait on it. Node warns at the eleventh, and is slow with many. */

const watchers = new WeakMap<AbortSignal, Set<() => void>>();

function tellWatchers(this: AbortSignal): void {
  watchers.get(this)?.forEach((onAbort) => onAbort());
}

export function watch(signal: AbortSignal, onAbort: () => void): void {
  const watching = watchers.get(signal) ?? new Set();
  if (watching.size === 0) {
    watchers.set(signal, watching);
    signal.addEventListener('abort', tellWatchers);
  }
  watching.add(onAbort);
}

export function unwatch(signal: AbortSignal, onAbort: () => void): void {
  const watching = watchers.get(signal)!;
  watching.delete(onAbort);
  if (watching.size === 0) signal.removeEventListener('abort', tellWatchers);
}
