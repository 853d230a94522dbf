/**
 * Closes the clients that a `connect` function connects by itself, and leaves open when it throws. Only a
 * wrapper on pg's `connect` can see them. It is there while such a function runs, until that first works.
 */
import { AsyncLocalStorage } from 'node:async_hooks';
import { Client } from 'pg';

const ignore = (): void => {};
const connected = new AsyncLocalStorage<Client[]>();
let watches = 0;
let original: Client['connect'] | undefined;

function watchedConnect(this: Client, ...parameters: unknown[]): unknown {
  connected.getStore()?.push(this.on('error', ignore));
  return Reflect.apply(original!, this, parameters);
}

function startWatching(): void {
  watches++;
  if (original) return;
  original = Client.prototype.connect;
  Object.assign(Client.prototype, { connect: watchedConnect });
}

function stopWatching(): void {
  if (--watches > 0) return;
  connected.disable();
  // If another library has since wrapped ours, ours must stay.
  if (Client.prototype.connect !== watchedConnect) return;
  Client.prototype.connect = original!;
  original = undefined;
}

export function closeQuietly(client: Client): void {
  client.on('error', ignore).end(ignore);
}

export class Strays {
  readonly #leftOpen = new Set<Client>();
  #makesOneEachTime = false;

  async watch<R>(call: () => R): Promise<Awaited<R>> {
    const clients: Client[] = [];
    startWatching();
    try {
      const result = await connected.run(clients, call);
      for (const client of clients) client.off('error', ignore);
      return result;
    } catch (error) {
      // The clients of other pools have a `release`, or a listener for their end.
      this.#close(clients.filter((it) => !('release' in it) && !it.listenerCount('end')));
      throw error;
    } finally {
      stopWatching();
    }
  }

  /** One client may be where the function gets its tokens. A second shows that they are not kept. */
  #close(clients: Client[]): void {
    const open = this.#leftOpen;
    for (const it of open) if (it.connection.stream.destroyed) open.delete(it);
    this.#makesOneEachTime ||= open.size > 0 && clients.length > 0;
    for (const it of clients) open.add(it);
    if (!this.#makesOneEachTime) return;
    open.forEach(closeQuietly);
    open.clear();
  }
}
