/**
 * Overhears the queries that `connect` makes, for what the server cannot say: it has no way to list
 * custom settings such as `app.tenant`, and behind a proxy a session may hold what others left there.
 * The client is out of reach until `connect` returns it, hence a wrapper on the prototype meanwhile.
 */
import { Client } from 'pg';

type Query = (this: Client, ...parameters: unknown[]) => unknown;

interface Prototype {
  query: Query;
}

/** Other clients are overheard too, and may be busy. */
const LONGEST_SET_UP = 100_000;
const CLIENT_FILE = /[\\/]pg[\\/]lib[\\/]client\.js$/;

const listening = new Set<WeakMap<Client, string>>();
const patches = new Map<Prototype, { original: Query; wrapper: Query }>();

function overhear(client: Client, query: unknown, values: unknown): void {
  for (const heard of listening) {
    const before = heard.get(client) ?? '';
    if (before.length > LONGEST_SET_UP) continue;
    const config = typeof query === 'string' ? { text: query } : Object(query);
    const parts: unknown[] = [config.text, config.values, values].flat();
    heard.set(client, [before, ...parts.filter((part) => typeof part === 'string')].join('\n'));
  }
}

/** A program may have several copies of pg, and `connect` may use any. */
function prototypes(): (Prototype | undefined)[] {
  const files = Object.keys(require.cache).filter((file) => CLIENT_FILE.test(file));
  return [Client, ...files.map((file) => require.cache[file]?.exports)].map((it) => it?.prototype);
}

function install(prototype: Prototype | undefined): void {
  if (prototype === undefined || patches.has(prototype)) return;
  const original = prototype.query;
  const wrapper: Query = function (...parameters) {
    overhear(this, parameters[0], parameters[1]);
    return original.apply(this, parameters);
  };
  patches.set(prototype, { original, wrapper });
  prototype.query = wrapper;
}

function uninstall(): void {
  for (const [prototype, { original, wrapper }] of patches) {
    // If another library has since wrapped ours, ours must stay.
    if (prototype.query !== wrapper) continue;
    prototype.query = original;
    patches.delete(prototype);
  }
}

/** Returns the client, and the text of its queries and their values. */
export async function overhearing<C extends Client>(
  connect: () => C | PromiseLike<C>,
): Promise<[C, string]> {
  const heard = new WeakMap<Client, string>();
  prototypes().forEach(install);
  listening.add(heard);
  try {
    const client = await connect();
    return [client, heard.get(client) ?? ''];
  } finally {
    listening.delete(heard);
    if (listening.size === 0) uninstall();
  }
}
