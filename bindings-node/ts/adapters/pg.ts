/** Ready-made hooks for `pg.Client`. */
import millpond = require('millpond');
import type { Client } from 'pg';
import { check, clientMaker, type Connect } from './pg/connect';
import { Session } from './pg/session';

export type { Connect };

export interface SessionOptions<C extends Client = Client> {
  /** SQL text, or a function of the client. What it does to the session holds for every loan. */
  setup?: string | ((client: C) => unknown) | null | undefined;
  /** With `false` a return only rolls back, and `setup` is applied once. */
  resetSession?: boolean | undefined;
}

const RESERVED = ['create', 'finishReset', 'lend', 'revoke'] as const;
const HOOKS = [
  ...RESERVED,
  'destroy',
  'validate',
  'reset',
  'isBroken',
  'keepOn',
  'onEvent',
  'setup',
];

export type Options<C extends Client = Client> = SessionOptions<C> &
  millpond.Settings &
  Partial<Omit<millpond.Hooks<C>, (typeof RESERVED)[number]>>;

const LEAST_PG = '8.0.3';
/** How long a client whose `create` has timed out gets for cancelling its setup. */
const GRACE_MS = 1000;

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

/** The options of a pool of clients, for `configure` or `new Pool`. The hooks in `options` run as well. */
export function hooks<C extends Client = Client>(
  connect: Connect<C> = {},
  options: Options<C> = {},
): millpond.PoolOptions<C> {
  const { version } = require('pg/package.json');
  const isRecent = version.localeCompare(LEAST_PG, 'en', { numeric: true }) >= 0;
  check(isRecent, `millpond/pg needs pg ${LEAST_PG} or later; this is ${version}`);
  const given = membersOf(options);
  const { setup, resetSession, destroy, validate, reset, isBroken, keepOn, ...settings } = given;
  check(
    !('keepSettings' in given),
    'keepSettings is gone; make those settings in the setup option',
  );
  check(!('create' in given), 'create is not an option here; pass it as connect');
  for (const name of RESERVED) check(!(name in given), `${name} is the adapter's own hook`);
  for (const [name, hook] of Object.entries({ destroy, validate, reset, isBroken, keepOn })) {
    check(
      hook === null || ['function', 'undefined'].includes(typeof hook),
      `${name} must be a function or null`,
    );
  }
  const makeClient = clientMaker(connect);
  const plans = new millpond.PostgresSessions({ setup, resetSession });
  const sessions = new WeakMap<C, Session<C>>();
  const of = (client: C): Session<C> => sessions.get(client)!;

  async function create(context: millpond.HookContext): Promise<C> {
    const [client, makeStream] = await makeClient(context);
    const session = new Session(client, setup as (client: C) => unknown);
    try {
      await session.until(context, session.open(plans, makeStream));
    } catch (error) {
      await session.destroy({ signal: AbortSignal.timeout(GRACE_MS) });
      throw error;
    }
    sessions.set(client, session);
    return client;
  }

  return {
    ...settings,
    create,
    destroy: (client, context) => of(client).destroy(context, destroy),
    validate:
      validate === null ? null : (client, context) => of(client).validate(context, validate),
    reset: (client, context) => of(client).reset(context, reset),
    finishReset: (client, context) => of(client).finishReset(context),
    isBroken: (client) => of(client).isBroken || (isBroken?.(client) ?? false),
    lend: (client) => of(client).lend(),
    revoke: (client) => of(client).revoke(),
    keepOn: (error, client) => of(client).isInStep && (keepOn?.(error, client) ?? true),
  };
}

/** A pool of clients. With no `connect`, pg reads the `PG*` environment variables. */
export function pool<C extends Client = Client>(
  connect?: Connect<C>,
  options?: Options<C>,
): millpond.Pool<C> {
  return new millpond.Pool(hooks(connect, options));
}
