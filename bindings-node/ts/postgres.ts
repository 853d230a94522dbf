/** What an adapter says to PostgreSQL, and what the answers mean. It does no I/O. */
import type { PostgresSession as NativeSession, StepRow } from './addon';
import { ConfigError, PermanentError } from './errors';
import { addon } from './native';
import { readFlag, refuse } from './options';

export interface PostgresConfig {
  /** SQL text, or a function, which the `callSetup` step asks the adapter to call. */
  setup?: string | ((...parameters: never[]) => unknown) | null | undefined;
  /** With `false` a return only rolls back, and `setup` is applied once. */
  resetSession?: boolean | undefined;
}

/**
 * `run` and `ask` send `text` as one simple query; the reply to `ask` is the first value of its first row.
 * `commit` commits an open transaction. `forgetStatements` clears the driver's record of what it prepared.
 */
export type PostgresStep =
  { kind: 'run' | 'ask'; text: string } | { kind: 'commit' | 'callSetup' | 'forgetStatements' };

const TAGS_THAT_DROP_STATEMENTS = addon.tagsThatDropStatements();

function toError({ kind, text }: StepRow, options?: ErrorOptions): Error {
  return new (kind === 'refused' ? ConfigError : Error)(text, options);
}

/** One connection's session. Carry out the steps of `next` when it is new, and after each `reset`. */
export class PostgresSession {
  readonly #native: NativeSession;

  /** @internal */
  constructor(native: NativeSession) {
    this.#native = native;
  }

  /** Whether the coming reset may retire other connections, so that its releaser should wait for it. */
  get isInDoubt(): boolean {
    return this.#native.isInDoubt();
  }

  /** Whether what another connection found out has made this one useless. */
  get isRetired(): boolean {
    return this.#native.isRetired();
  }

  /**
   * Plans what follows a loan, or throws if the connection must retire. `status` is that of the last
   * ReadyForQuery, and `prepared` counts the driver's named statements, if it has such things.
   */
  reset(status: 'I' | 'T' | 'E', prepared?: number): void {
    const failure = this.#native.reset(status, prepared);
    if (failure) throw toError(failure);
  }

  /** Takes the reply to the last step and gives the next, or `null` once the session is ready. */
  next(reply = ''): PostgresStep | null {
    const row = this.#native.nextStep(reply);
    if (row?.kind === 'refused' || row?.kind === 'unfit') throw toError(row);
    return row as PostgresStep | null;
  }

  /** The error to throw when the last step has failed with this SQLSTATE: `cause`, or a clearer one. */
  explain(code: string, cause: unknown): unknown {
    const failure = this.#native.explain(code);
    return failure ? toError(failure, { cause }) : cause;
  }

  /** A borrower has sent this SQL. Tell of all of it, for a cheaper reset after plain loans, or of none. */
  noteStatement(sql: string): void {
    this.#native.noteStatement(sql);
  }

  /** A borrower's statement has failed with this SQLSTATE. */
  noteError(code: string): void {
    this.#native.noteError(code);
  }

  /** Whether a statement that ended with this command tag has dropped the driver's named statements. */
  dropsStatements(tag: string): boolean {
    return TAGS_THAT_DROP_STATEMENTS.includes(tag);
  }
}

/** The sessions of one pool, which share what they find out. */
export class PostgresSessions {
  readonly #siblings = new addon.PostgresSiblings();
  readonly #setup: string | boolean;
  readonly #resets: boolean;

  constructor({ setup, resetSession }: PostgresConfig = {}) {
    const given = setup ?? '';
    if (typeof given !== 'string' && typeof given !== 'function') {
      throw refuse('setup', given, 'SQL text or a function of the connection');
    }
    // The protocol would end the text there, and the server the connection.
    if (typeof given === 'string' && given.includes('\0')) {
      throw new ConfigError('setup must not contain a NUL character');
    }
    this.#setup = typeof given === 'function' || given || false;
    this.#resets = readFlag('resetSession', resetSession) ?? true;
  }

  /** The error to throw when a login has failed with this SQLSTATE: `cause`, or a `PermanentError`. */
  explainLogin(code: string, cause: unknown): unknown {
    return addon.isPermanentRefusal(code) ? new PermanentError(cause) : cause;
  }

  /** The session of a connection that has just logged in, from its BackendKeyData and ParameterStatus. */
  open(processId: number, parameters: Iterable<[name: string, value: string]>): PostgresSession {
    return new PostgresSession(
      new addon.PostgresSession(this.#siblings, this.#setup, this.#resets, processId, [
        ...parameters,
      ]),
    );
  }
}
