/**
 * One listener for each signal, however many wait on it. Node warns at the eleventh listener, and
 * searches them all to add or remove one.
 */
interface Listener {
  abort(): void;
}

const listeners = new WeakMap<AbortSignal, Set<Listener>>();

function dispatch(this: AbortSignal): void {
  listeners.get(this)?.forEach((listener) => listener.abort());
}

export function watch(signal: AbortSignal, listener: Listener): void {
  let watching = listeners.get(signal);
  if (watching === undefined) listeners.set(signal, (watching = new Set()));
  if (watching.size === 0) signal.addEventListener('abort', dispatch);
  watching.add(listener);
}

export function unwatch(signal: AbortSignal, listener: Listener): void {
  const watching = listeners.get(signal);
  if (watching?.delete(listener) && watching.size === 0) {
    signal.removeEventListener('abort', dispatch);
  }
}
