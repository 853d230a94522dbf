/** Lets knex borrow from a pool: `knex({ client: 'pg', connectionPool: connectionPool(pool) })`. */
import millpond = require('millpond');
import { Loans } from './loans';

/** What knex asks of a pool, and recognises one by. */
export interface ConnectionPool<T> {
  acquire(): { promise: Promise<T> };
  release(connection: T): boolean;
  /** Closes the pool. `knex.destroy()` does not call this, since the pool is not knex's own. */
  destroy(): Promise<void>;
  numFree(): number;
  numUsed(): number;
  numPendingAcquires(): number;
  numPendingCreates(): number;
}

interface KnexMarks {
  __knexUid?: string;
  /** Set after a query has timed out, or the connection has failed. */
  __knex__disposed?: unknown;
}

let lastUid = 0;

/** `pool` holds connections of the driver that knex is set up for. It defaults to the singleton. */
export function connectionPool<T>(pool: millpond.PoolLike<T> = millpond): ConnectionPool<T> {
  if (typeof pool?.tryAcquire !== 'function') {
    throw new millpond.ConfigError(
      'connectionPool takes a millpond pool, or nothing for the singleton',
    );
  }
  const loans = new Loans<T>();
  const lend = (lease: millpond.Lease<T>): T => {
    const connection = loans.add(lease);
    (connection as KnexMarks).__knexUid ??= `millpond${++lastUid}`;
    return connection;
  };
  return {
    acquire: () => ({ promise: pool.acquire().then(lend) }),
    release(connection) {
      const lease = loans.take(connection);
      void ((connection as KnexMarks).__knex__disposed ? lease?.discard() : lease?.release());
      return lease !== undefined;
    },
    destroy: async () => void (await pool.close()),
    numFree: () => pool.stats().idle,
    numUsed: () => pool.stats().inUse,
    numPendingAcquires: () => pool.stats().waiting,
    numPendingCreates: () => pool.stats().creating,
  };
}
