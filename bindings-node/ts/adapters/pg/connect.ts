/** Makes a client that has yet to connect, from whatever the user gave as `connect`. */
import millpond = require('millpond');
import { Client, type ClientConfig } from 'pg';
import { closeQuietly, Strays } from './strays';
import { hasConnected } from './wire';

type Target = string | ClientConfig;

/** A connection string, a `pg.Client` config, or a function that gives either or an unconnected client. */
export type Connect<C extends Client = Client> =
  Target | ((context: millpond.HookContext) => millpond.Awaitable<Target | C>);

export const USE_SETUP =
  'the pool connects each client itself and resets its session, so move those statements to the setup option';

/** The options of this pool and of `pg.Pool`, which `pg.Client` would ignore. */
const POOL_OPTION = new RegExp(
  '^(m(in|ax)(Size|Idle|Waiters|Uses|Creating|Stuck|LifetimeSeconds)?|[a-z][A-Za-z]+Ms|' +
    'idleOrder|breakerThreshold|traceBorrows|resetSession|keepSettings|setup|keepOn|connect|create|' +
    'destroy|validate|reset|isBroken|onEvent|onConnect|verify|idleTimeoutMillis|allowExitOnIdle)$',
);

export function check(isRight: boolean, message: string): void {
  if (!isRight) throw new millpond.ConfigError(message);
}

/** pg would take a promise, a URL or a pool for a config, and connect to its default database. */
function checkTarget(target: unknown, message: string): asserts target is Target {
  if (typeof target === 'string') return;
  const isObject = typeof target === 'object' && target !== null && !('query' in target);
  check(isObject && ![URL, Promise, Array].some((type) => target instanceof type), message);
  const misplaced = Object.keys(target!).find((name) => POOL_OPTION.test(name));
  check(!misplaced, `${misplaced} is no pg.Client option; the pool's go in the second argument`);
}

/** Returns a function that gives a new client, and the maker of its stream if its config has one. */
export function clientMaker<C extends Client>(connect: Connect<C>) {
  const isFunction = typeof connect === 'function';
  if (!isFunction)
    checkTarget(connect, 'connect must be a connection string, a pg.Client config or a function');
  let strays: Strays | undefined = new Strays();
  const adopted = new WeakSet<Client>();

  return async (context: millpond.HookContext): Promise<[C, ClientConfig['stream']]> => {
    const call = () => (isFunction ? connect(context) : connect);
    const made = await (isFunction && strays ? strays.watch(call) : call());
    let [client, stream] = [made as C, undefined as unknown];
    if (typeof client?.connection?.on !== 'function') {
      checkTarget(
        made,
        'connect must return a connection string, a config or a pg.Client, and not a native one',
      );
      [client, stream] = [new Client(made) as C, Object(made).stream];
    }
    check(!adopted.has(client), 'connect must make a new client on each call');
    adopted.add(client);
    if (hasConnected(client)) {
      closeQuietly(client);
      check(
        false,
        `connect returned a connected client; return it unconnected, or its config: ${USE_SETUP}`,
      );
    }
    strays = undefined;
    return [client, typeof stream === 'function' ? (stream as ClientConfig['stream']) : undefined];
  };
}
