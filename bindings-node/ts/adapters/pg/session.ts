/** One pooled client, from its login to its end. millpond decides what is said to the server. */
import type { EventEmitter } from 'node:events';
import millpond = require('millpond');
import type { Client, ClientConfig, DatabaseError } from 'pg';
import { check, USE_SETUP } from './connect';
import { Loan } from './loan';
import { Wire } from './wire';

type Hook<C> = (client: C, context: millpond.HookContext) => unknown;

/** Making a hook's signal costs a tenth of a request, so it is asked for only once the hook is slow. */
const SIGNAL_AFTER_MS = 20;
const ABANDONED =
  'the loan ended with a query still running, which is cancelled; await every query';
const NOT_RESET =
  "millpond/pg's reset did not run to its end after the last loan; give your own as " +
  'hooks(connect, { reset }), where it runs as well, and do not replace the ready-made one';

/** Returns a function that removes the listeners and properties that are added from now on. */
function markAdditions(emitter: EventEmitter): () => void {
  const names = new Set(Reflect.ownKeys(emitter));
  const earlier = new Map(emitter.eventNames().map((event) => [event, emitter.listeners(event)]));
  return () => {
    for (const name of Reflect.ownKeys(emitter)) {
      if (!names.has(name)) Reflect.deleteProperty(emitter, name);
    }
    for (const event of emitter.eventNames()) {
      for (const listener of emitter.listeners(event)) {
        if (!earlier.get(event)?.includes(listener)) emitter.off(event, listener as () => void);
      }
    }
  };
}

export class Session<C extends Client> {
  readonly #wire: Wire;
  readonly #client: C;
  readonly #setup: (client: C) => unknown;
  #plan!: millpond.PostgresSession;
  #loan: Loan<C> | undefined;
  #undoSetup: (() => void)[] = [];
  /** The wire's count of replies when the session was last known to be clean. */
  #cleanAt = 0;
  #isFollowingPlan = false;
  #needsReset = false;
  #hasAbandonedWork = false;
  #resetting: Promise<void> | undefined;

  constructor(client: C, setup: (client: C) => unknown) {
    this.#wire = new Wire(client);
    this.#client = client;
    this.#setup = setup;
    const emit = client.emit.bind(client);
    client.emit = (event: string, ...details: unknown[]): boolean => {
      const handle = this.#loan?.handle;
      const isHeard = emit(event, ...details);
      return (Boolean(handle?.listenerCount(event)) && handle!.emit(event, ...details)) || isHeard;
    };
  }

  get isBroken(): boolean {
    return this.#wire.isBroken || this.#plan.isRetired;
  }

  get isInStep(): boolean {
    return !this.#wire.isBroken && !this.#wire.isRunning;
  }

  get #isClean(): boolean {
    return this.#wire.isIdle && this.#wire.replies === this.#cleanAt;
  }

  /** Waits for `work`, which is unblocked by cutting the socket if its hook times out. */
  async until<R>(context: millpond.HookContext, work: millpond.Awaitable<R>): Promise<R> {
    const cut = (): void => this.#wire.cut();
    let signal: AbortSignal | undefined;
    const timer = setTimeout(() => {
      signal = context.signal;
      if (signal.aborted) cut();
      signal.addEventListener('abort', cut);
    }, SIGNAL_AFTER_MS);
    try {
      return await work;
    } finally {
      clearTimeout(timer);
      signal?.removeEventListener('abort', cut);
    }
  }

  async open(
    sessions: millpond.PostgresSessions,
    makeStream: ClientConfig['stream'],
  ): Promise<void> {
    const wire = this.#wire;
    check(!wire.isRunning, `connect queued a query on its client; ${USE_SETUP}`);
    check(!this.#client.listenerCount('connect'), `connect listens for 'connect'; ${USE_SETUP}`);
    const processId = await wire.connect(makeStream).catch((error) => {
      throw sessions.explainLogin(String(error?.code), error);
    });
    check(
      wire.replies === 1 && !wire.isRunning,
      `the client's connect() ran a query; ${USE_SETUP}`,
    );
    const plan = (this.#plan = sessions.open(processId, wire.parameters));
    wire.listen(
      (sql) => this.#isFollowingPlan || plan.noteStatement(sql),
      ({ code }) => this.#loan && code && plan.noteError(code),
      (tag) => this.#loan && plan.dropsStatements(tag) && wire.forgetStatements(),
    );
    await this.#followPlan();
  }

  async #followPlan(): Promise<void> {
    const [plan, wire] = [this.#plan, this.#wire];
    this.#isFollowingPlan = true;
    for (let step = plan.next(); step;) {
      let reply: string | undefined;
      try {
        if ('text' in step) reply = await wire.send(step.text);
        else if (step.kind === 'callSetup') await this.#callSetup();
        else if (step.kind === 'forgetStatements') wire.forgetStatements();
        else if (wire.status !== 'I') await wire.send('COMMIT');
      } catch (error) {
        // A system error has a code too, but no severity.
        const { code, severity } = Object(error) as DatabaseError;
        throw code && severity ? plan.explain(code, error) : error;
      }
      step = plan.next(reply);
    }
    this.#isFollowingPlan = false;
    this.#cleanAt = wire.replies;
  }

  async #callSetup(): Promise<void> {
    const client = this.#client;
    for (const undo of this.#undoSetup) undo();
    this.#undoSetup = [
      markAdditions(client),
      markAdditions(client.connection),
      this.#wire.markTypeParsers(),
    ];
    await this.#setup(client);
    await this.#wire.settle();
    check(this.#wire.status !== 'E', 'setup left a failed transaction, which undoes its work');
  }

  async validate(context: millpond.HookContext, users: Hook<C> | undefined): Promise<unknown> {
    if (users) return this.until(context, users(this.#client, context));
    // Not an empty query, which a proxy may answer by itself.
    await this.until(context, this.#wire.send('SELECT 1'));
    this.#cleanAt++;
    return true;
  }

  lend(): C {
    check(!this.#needsReset, NOT_RESET);
    this.#needsReset = true;
    return (this.#loan = new Loan(this.#client, this.#wire)).handle;
  }

  revoke(): void {
    this.#hasAbandonedWork = this.#loan?.end() === true;
    this.#loan = undefined;
  }

  reset(context: millpond.HookContext, users: Hook<C> | null | undefined): unknown {
    if (this.#hasAbandonedWork) throw new Error(ABANDONED);
    return users ? this.until(context, this.#runFirst(users, context)) : this.#wipe(context);
  }

  async #runFirst(reset: Hook<C>, context: millpond.HookContext): Promise<unknown> {
    await this.#wire.settle();
    if (this.#wire.status !== 'I') await this.#wire.send('ROLLBACK');
    return (await reset(this.#client, context)) !== false && this.#wipe(context);
  }

  #wipe(context: millpond.HookContext): unknown {
    const isInDoubt = this.#plan.isInDoubt;
    const resetting = this.#isClean ? undefined : this.#sendReset();
    // A plan with no steps has already ended.
    if (this.#isClean) return void (this.#needsReset = false);
    // `finishReset` reports the failure, unless the pool has given this client up by then.
    (this.#resetting = resetting!).catch(() => {});
    return isInDoubt ? this.finishReset(context) : millpond.PENDING;
  }

  async #sendReset(): Promise<void> {
    // pg reports a failure before the server has said how that left the transaction.
    if (!this.#wire.isIdle) await this.#wire.settle();
    this.#plan.reset(this.#wire.status, this.#wire.statementCount);
    await this.#followPlan();
  }

  async finishReset(context: millpond.HookContext): Promise<void> {
    check(this.#resetting !== undefined, NOT_RESET);
    await this.until(context, this.#resetting!);
    this.#resetting = undefined;
    this.#needsReset = false;
  }

  async destroy(context: millpond.HookContext, users?: Hook<C> | null): Promise<void> {
    try {
      await this.until(context, this.#wire.cancel(context.signal));
      await this.until(context, users?.(this.#client, context));
    } finally {
      await this.until(context, this.#wire.close());
    }
  }
}
