/** Watches one client's connection, so that its state is known without a round trip. */
import millpond = require('millpond');
import type { Client } from 'pg';

/** pg has no public way to ask these. */
interface Internals {
  _connected?: boolean;
  _connecting?: boolean;
  _ending?: boolean;
  readyForQuery?: boolean;
}

export class Link {
  /** Resolves to false if the session cannot be put back. */
  restoreSession: (() => Promise<boolean>) | undefined;
  readonly #client: Client & Internals;
  #hasFailed = false;
  #isInTransaction = false;
  #wasUsed = false;

  constructor(client: Client) {
    this.#client = client;
    const fail = (): void => void (this.#hasFailed = true);
    // An idle client emits `error` when the server goes, and with no listener that ends the process.
    client.on('error', fail).on('end', fail);
    client.connection.prependListener('readyForQuery', ({ status }: { status: string }) => {
      this.#isInTransaction = status !== 'I';
      this.#wasUsed = true;
    });
  }

  get isBroken(): boolean {
    const client = this.#client;
    return this.#hasFailed || client._ending === true || client.connection.stream.destroyed;
  }

  markClean(): void {
    this.#wasUsed = false;
  }

  cut(): void {
    this.#client.connection.stream.destroy();
  }

  /** Does `work`, which is unblocked by cutting the socket if the hook times out. */
  async until<R>({ signal }: millpond.HookContext, work: () => Promise<R>): Promise<R> {
    signal.throwIfAborted();
    const cut = (): void => this.cut();
    signal.addEventListener('abort', cut);
    try {
      return await work();
    } finally {
      signal.removeEventListener('abort', cut);
    }
  }

  async connect(): Promise<void> {
    const client = this.#client;
    if (client._connected || client._connecting) await client.query('');
    else await client.connect();
    if (this.#isInTransaction) {
      throw new millpond.ConfigError('connect left a transaction open; commit it before returning');
    }
  }

  ping(context: millpond.HookContext): Promise<void> {
    return this.until(context, async () => {
      // Not an empty query, which a proxy may answer by itself.
      await this.#client.query('select 1');
      this.markClean();
    });
  }

  /** Costs no round trip when there is nothing to undo. */
  reset(context: millpond.HookContext): true | Promise<boolean> {
    const client = this.#client;
    const mayHaveChanged = this.#wasUsed && this.restoreSession !== undefined;
    if (client.readyForQuery && !this.#isInTransaction && !mayHaveChanged) return true;
    return this.until(context, async () => {
      // A query is still running, or has failed and not yet told how it left the transaction.
      if (!client.readyForQuery) await client.query('');
      if (this.#isInTransaction) await client.query('rollback');
      const isRestored = (await this.restoreSession?.()) ?? true;
      this.markClean();
      return isRestored;
    });
  }
}
