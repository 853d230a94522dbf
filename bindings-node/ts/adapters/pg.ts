/** Ready-made hooks for `pg.Client`. */
import millpond = require('millpond');
import { Client, type ClientConfig } from 'pg';
import { Link } from './postgres/link';
import { recordSession } from './postgres/session';
import { overhearing } from './postgres/set-up';

/** A connection string, `pg.Client`'s own config, or a function that makes a client and sets it up. */
export type Connect<C extends Client = Client> =
  string | ClientConfig | ((context: millpond.HookContext) => millpond.Awaitable<C>);

export interface SessionOptions {
  /**
   * Whether each return puts the session back as `connect` left it. With `false`, which suits
   * PgBouncer's transaction mode, only an open transaction is rolled back.
   */
  resetSession?: boolean | undefined;
  /** Custom settings, such as `app.tenant`, that `connect` sets without naming them in a query. */
  keepSettings?: string[] | undefined;
}

export type Options<C extends Client = Client> = SessionOptions &
  millpond.Settings &
  Partial<Omit<millpond.Hooks<C>, 'create'>>;

/** The options of this pool and of `pg.Pool`, which `pg.Client` would ignore. */
const POOL_OPTION = new RegExp(
  '^(m(in|ax)(Size|Idle|Waiters|Uses|Creating|Stuck|LifetimeSeconds)?|[a-z][A-Za-z]+Ms|' +
    'idleOrder|breakerThreshold|traceBorrows|resetSession|keepSettings|connect|create|destroy|' +
    'validate|reset|isBroken|onEvent|onConnect|verify|idleTimeoutMillis|allowExitOnIdle)$',
);

const HOOKS = ['create', 'destroy', 'validate', 'reset', 'isBroken', 'onEvent'];

/** pg would take a promise or a URL for a config, and connect to its default database. */
function isConfig(connect: unknown): connect is ClientConfig {
  const isObject = typeof connect === 'object' && connect !== null;
  return isObject && ![URL, Promise, Array, Client].some((type) => connect instanceof type);
}

function check(isRight: boolean, message: string): void {
  if (!isRight) throw new millpond.ConfigError(message);
}

/** The defined members as a plain object. A spread would lose a class's hooks and getters. */
function membersOf<O extends object>(options: O): O {
  const members: Record<string, unknown> = {};
  for (let it = options; it; it = Object.getPrototypeOf(it)) {
    for (const [name, { enumerable, get }] of Object.entries(
      Object.getOwnPropertyDescriptors(it),
    )) {
      if (name === '__proto__' || !(enumerable || get || HOOKS.includes(name))) continue;
      const value: unknown = options[name as keyof O];
      if (value !== undefined)
        members[name] = typeof value === 'function' ? value.bind(options) : value;
    }
  }
  return members as O;
}

/** The options of a pool of clients, for `configure` or `new Pool`. `options` override the hooks. */
export function hooks<C extends Client = Client>(
  connect: Connect<C> = {},
  options: Options<C> = {},
): millpond.PoolOptions<C> {
  const { resetSession = true, keepSettings = [], ...overrides } = membersOf(options);
  check(
    typeof connect === 'string' || typeof connect === 'function' || isConfig(connect),
    'connect must be a connection string, a pg.Client config or a function that makes a client',
  );
  check(typeof resetSession === 'boolean', 'resetSession must be true or false');
  check(
    Array.isArray(keepSettings) && keepSettings.every((name) => typeof name === 'string'),
    'keepSettings must be an array of names',
  );
  check(!('create' in overrides), 'create is not an option here; pass it as connect');
  const misplaced = isConfig(connect) && Object.keys(connect).find((it) => POOL_OPTION.test(it));
  check(!misplaced, `${misplaced} is no pg.Client option; the pool's go in the second argument`);

  const links = new WeakMap<C, Link>();
  const linkOf = (client: C): Link => links.get(client)!;

  async function make(context: millpond.HookContext): Promise<[C, string]> {
    if (typeof connect !== 'function') return [new Client(connect) as C, ''];
    return resetSession ? overhearing(() => connect(context)) : [await connect(context), ''];
  }

  async function create(context: millpond.HookContext): Promise<C> {
    const [client, setUp] = await make(context);
    check(
      typeof client?.connection?.on === 'function',
      'connect must return a pg.Client, and not a native one',
    );
    const link = new Link(client);
    links.set(client, link);
    try {
      await link.until(context, async () => {
        await link.connect();
        if (!resetSession) return;
        link.restoreSession = await recordSession(client, [setUp, ...keepSettings].join('\n'));
        link.keepListeners();
        link.markClean();
      });
    } catch (error) {
      link.cut();
      throw error;
    }
    return client;
  }

  return {
    create,
    destroy: (client, context) => linkOf(client).until(context, () => client.end()),
    validate: (client, context) => linkOf(client).ping(context),
    reset: (client, context) => linkOf(client).reset(context),
    isBroken: (client) => linkOf(client).isBroken,
    ...overrides,
  };
}

/** A pool of clients. With no `connect`, pg reads the `PG*` environment variables. */
export function pool<C extends Client = Client>(
  connect?: Connect<C>,
  options?: Options<C>,
): millpond.Pool<C> {
  return new millpond.Pool(hooks(connect, options));
}
