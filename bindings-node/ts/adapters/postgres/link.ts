/** Watches one client's connection, so that its state is known without a round trip. */
import type { EventEmitter } from 'node:events';
import millpond = require('millpond');
import type { Client } from 'pg';

/** pg has no public way to ask these. */
interface Internals {
  _connected?: boolean;
  _connecting?: boolean;
  _ending?: boolean;
  readyForQuery?: boolean;
  connection: { parsedStatements?: object };
}

type Listener = (...parameters: unknown[]) => void;

/** The events through which a past borrower would hear the next one's data. */
const MESSAGE_EVENTS = ['notice', 'notification'];
const DROPS_STATEMENTS = new Set(['DISCARD ALL', 'DEALLOCATE ALL']);

export class Link {
  /** Resolves to false if the session cannot be put back. */
  restoreSession: (() => Promise<boolean>) | undefined;
  readonly #client: Client & Internals;
  #ownListeners: Set<unknown> | undefined;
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
    client.connection.on('commandComplete', ({ text }: { text: string }) => {
      if (!DROPS_STATEMENTS.has(text)) return;
      // pg never prepares a named statement again, so each later borrower's use of it would fail.
      if (Object.keys(this.#client.connection.parsedStatements ?? {}).length > 0) fail();
    });
  }

  get isBroken(): boolean {
    const client = this.#client;
    return this.#hasFailed || client._ending === true || client.connection.stream.destroyed;
  }

  markClean(): void {
    this.#wasUsed = false;
  }

  /** From now on, `reset` removes any other listener for the server's messages. */
  keepListeners(): void {
    const client: EventEmitter = this.#client;
    this.#ownListeners = new Set(MESSAGE_EVENTS.flatMap((event) => client.listeners(event)));
  }

  #removeBorrowersListeners(own: Set<unknown>): void {
    const client: EventEmitter = this.#client;
    for (const event of MESSAGE_EVENTS) {
      for (const listener of client.listeners(event)) {
        if (!own.has(listener)) client.off(event, listener as Listener);
      }
    }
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
    if (this.#ownListeners) this.#removeBorrowersListeners(this.#ownListeners);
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
