// Compiled, never run: what a TypeScript user relies on.
import knex from 'knex';
import * as millpond from 'millpond';
import { type Lease, Pool, type PoolLike } from 'millpond';
import { createPool } from 'millpond/generic-pool';
import { connectionPool } from 'millpond/knex';
import { instrument } from 'millpond/otel';
import * as pg from 'millpond/pg';
import type * as original from 'generic-pool';

interface Connection {
  query(text: string): Promise<number>;
}
declare function connect(signal: AbortSignal): Promise<Connection>;

const pool = new Pool({
  create: () => connect(AbortSignal.abort()),
  destroy: (it) => it.query(''),
});
export const rows: number = await pool.use((connection) => connection.query('select 1'));
await using lease: Lease<Connection> = await pool.acquire({ timeoutMs: null, priority: 1 });
await lease.proxy().close();

export const twoStep = new Pool({
  create: () => connect(AbortSignal.abort()),
  destroy: null,
  reset: () => millpond.PENDING,
  finishReset: (it) => it.query(''),
  lend: (it) => ({ query: (text: string) => it.query(text) }),
  keepOn: (error) => error instanceof RangeError,
});

// @ts-expect-error The resource's type is inferred.
lease.resource.missing();
// @ts-expect-error `destroy` is required.
export const incomplete = new Pool({ create: () => 1 });
// @ts-expect-error Options are checked by name.
export const misspelt = new Pool({ create: () => 1, destroy: null, maxSzie: 1 });

millpond.configure({ create: ({ signal }) => connect(signal), destroy: null, replace: true });
export const same: number = await millpond.use((connection: Connection) => connection.query(''));

declare const parts: Pick<PoolLike<Connection>, keyof PoolLike<Connection>>;
export const standIns: PoolLike<Connection>[] = [pool, millpond, parts];

const clients = pg.pool('postgres://localhost/app', { maxSize: 5, resetSession: false });
await clients.use((client) => client.query('select 1'));
pg.pool(async () => ({ password: 'token' }), { setup: (client) => client.query('listen news') });
millpond.replace(pg.hooks());
knex({ client: 'pg', connectionPool: connectionPool(clients) });
instrument(clients)();
instrument(millpond)();

declare const factory: original.Factory<Connection>;
declare const options: original.Options;
export const dropIn: original.Pool<Connection> = createPool(factory, options);
