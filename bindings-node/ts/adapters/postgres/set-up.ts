/**
 * Overhears the queries that `connect` makes, for what the server cannot say: it has no way to list
 * custom settings such as `app.tenant`, and behind a proxy a session may hold what others left there.
 * The client is out of reach until `connect` returns it, hence a wrapper on the prototype meanwhile.
 */
import { Client } from 'pg';

type Query = (this: Client, ...parameters: unknown[]) => unknown;

/** Other clients are overheard too, and may be busy. */
const LONGEST_SET_UP = 100_000;

const prototype = Client.prototype as unknown as { query: Query };
const listening = new Set<WeakMap<Client, string>>();
let patch: { original: Query; wrapper: Query } | undefined;

function overhear(client: Client, query: unknown, values: unknown): void {
  for (const heard of listening) {
    const before = heard.get(client) ?? '';
    if (before.length > LONGEST_SET_UP) continue;
    const config = typeof query === 'string' ? { text: query } : Object(query);
    const texts = [config.text, config.values, values]
      .flat()
      .filter((it) => typeof it === 'string');
    heard.set(client, [before, ...texts].join('\n'));
  }
}

function install(): void {
  const original = prototype.query;
  const wrapper: Query = function (...parameters) {
    overhear(this, parameters[0], parameters[1]);
    return original.apply(this, parameters);
  };
  patch = { original, wrapper };
  prototype.query = wrapper;
}

function uninstall(): void {
  // If another library has since wrapped ours, ours must stay.
  if (prototype.query !== patch?.wrapper) return;
  prototype.query = patch.original;
  patch = undefined;
}

/** Returns the client, and the text of its queries and their values. */
export async function overhearing<C extends Client>(
  connect: () => C | PromiseLike<C>,
): Promise<[C, string]> {
  const heard = new WeakMap<Client, string>();
  if (patch === undefined) install();
  listening.add(heard);
  try {
    const client = await connect();
    return [client, heard.get(client) ?? ''];
  } finally {
    listening.delete(heard);
    if (listening.size === 0) uninstall();
  }
}
