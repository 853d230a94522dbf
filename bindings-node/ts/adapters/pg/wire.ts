/** One client's traffic. pg's private names are used here, and nowhere else. */
import { setTimeout as sleep } from 'node:timers/promises';
import { type Client, type ClientConfig, type Connection, type DatabaseError, Query } from 'pg';
import { type Backend, canceller } from './cancel';

/** A server that a NAT has cut off never hangs up, and a new connection may be waiting for the room. */
const GOODBYE_MS = 250;

type Work = { handleError(error: Error, connection: Connection): void };
type Fields = Record<string, string>;

/** Later versions of pg put an underscore before some names, and warn of the old ones. */
interface Internals
  extends
    Pick<Backend, 'processID' | 'secretKey' | 'sslNegotiation'>,
    Partial<Record<'_connected' | '_connecting' | '_ending' | 'readyForQuery', boolean>>,
    Partial<Record<'_activeQuery' | 'activeQuery', Work | null>>,
    Partial<Record<'_queryQueue' | 'queryQueue' | '_sentQueryQueue', Work[]>> {
  _types: object;
  connectionParameters: ClientConfig;
  connection: Connection & { parsedStatements: Fields };
}

/** A simple query whose reply meets no type parser. It is a `Query`, since pipeline mode takes no other. */
class Script extends Query {
  query_timeout: number | undefined;
  firstValue: string | undefined;
  handleRowDescription(): void {}
  handleCommandComplete(): void {}
  handleDataRow({ fields }: { fields: (string | null)[] }): void {
    this.firstValue ??= fields[0] ?? '';
  }
}

export function hasConnected(client: Client): boolean {
  const { _connected, _connecting } = client as Client & Internals;
  return Boolean(_connected || _connecting);
}

export class Wire {
  /** As the server last reported them. */
  readonly parameters = new Map<string, string>();
  status: 'I' | 'T' | 'E' = 'I';
  /** How many requests the server has answered, the login included. */
  replies = 0;
  readonly #client: Client & Internals;
  #hasFailed = false;
  #isClosed = false;
  #isMuted = false;
  #wasCutInMidQuery = false;
  #onChange: (() => void) | undefined;
  #sendCancel: ((signal: AbortSignal) => Promise<void>) | undefined;

  constructor(client: Client) {
    this.#client = client as Client & Internals;
    const noteLoss = (): void => void (this.#wasCutInMidQuery ||= this.isRunning);
    // An idle client emits `error` when the server goes, and with no listener that ends the process.
    client.on('error', () => (this.#hasFailed = true)).on('drain', () => this.#onChange?.());
    client.connection
      .on('parameterStatus', (it: Fields) =>
        this.parameters.set(it.parameterName, it.parameterValue),
      )
      .prependListener('readyForQuery', ({ status }: Pick<Wire, 'status'>) => {
        this.status = status;
        this.replies++;
      })
      .prependListener('error', noteLoss)
      .prependListener('end', () => {
        noteLoss();
        this.#isClosed = true;
        this.#onChange?.();
      });
  }

  /** Resolves to the process id that came with the login. */
  async connect(makeStream: ClientConfig['stream']): Promise<number> {
    await this.#client.connect();
    this.#sendCancel = canceller(this.#client, this.#client.connection.stream, makeStream);
    return this.#client.processID;
  }

  get isBroken(): boolean {
    const { _ending, connection } = this.#client;
    return this.#hasFailed || this.#isMuted || _ending === true || connection.stream.destroyed;
  }

  /** A query that has failed no longer counts, though its ReadyForQuery may be still to come. */
  get isRunning(): boolean {
    return Boolean(this.#active || this.#queue.length || this.#client._sentQueryQueue?.length);
  }

  get isIdle(): boolean {
    return this.#client.readyForQuery === true && !this.isRunning;
  }

  get #active(): Work | null | undefined {
    return this.#client['_activeQuery' in this.#client ? '_activeQuery' : 'activeQuery'];
  }

  get #queue(): Work[] {
    return this.#client._queryQueue ?? this.#client.queryQueue!;
  }

  get statementCount(): number {
    return Object.keys(this.#client.connection.parsedStatements).length;
  }

  forgetStatements(): void {
    this.#client.connection.parsedStatements = {};
  }

  /** Tells of each statement that leaves, and of each error and command tag before its sender hears. */
  listen(
    onSql: (sql: string) => void,
    onError: (error: DatabaseError) => void,
    onTag: (tag: string) => void,
  ): void {
    const { connection } = this.#client;
    function overhear<A>(
      send: (message: A, more: boolean) => void,
      sqlOf: (message: A) => unknown,
    ) {
      return (message: A, more = false): void => {
        const sql = sqlOf(message);
        if (typeof sql === 'string') onSql(sql);
        send.call(connection, message, more);
      };
    }
    connection.query = overhear(connection.query, (text) => text);
    connection.parse = overhear(connection.parse, ({ text }) => text);
    // A named statement is parsed only once.
    connection.bind = overhear(
      connection.bind,
      (it) => connection.parsedStatements[it?.statement ?? ''],
    );
    connection
      .prependListener('errorMessage', onError)
      .prependListener('commandComplete', ({ text }: Fields) => onTag(text));
  }

  /** Returns a function that removes the type parsers that are set from now on. */
  markTypeParsers(): () => void {
    const earlier = this.#client._types;
    this.#client._types = Reflect.construct(earlier.constructor, [earlier]);
    return () => void (this.#client._types = earlier);
  }

  /** Resolves to the first value of the first row. */
  send(text: string): Promise<string | undefined> {
    return new Promise((resolve, reject) => {
      const script: Script = new Script(text, (error) =>
        error ? reject(error) : resolve(script.firstValue),
      );
      // The inherited one would need this copy of pg to be the client's.
      script.submit = (connection) => connection.query(text);
      // pg has no way to say "none".
      if (this.#client.connectionParameters.query_timeout) script.query_timeout = 2 ** 31 - 1;
      this.#client.query(script);
    });
  }

  /** Resolves once the client is idle or closed. */
  async settle(): Promise<void> {
    while (!this.isIdle && !this.#isClosed) {
      await new Promise<void>((wake) => (this.#onChange = wake));
    }
  }

  /** Lets no more of a borrower's work reach the server. */
  abandon(reason: Error, mayWriteAgain: boolean): void {
    const { connection } = this.#client;
    for (const work of this.#queue.splice(0)) {
      process.nextTick(() => work.handleError(reason, connection));
    }
    // A cursor or a stream writes to the socket by itself, and its next message could commit.
    if (mayWriteAgain || (this.#active && !(this.#active instanceof Query))) {
      this.#isMuted = true;
      connection.stream.write = () => true;
    }
  }

  /** Resolves once the server runs nothing for this client, or cannot be heard any more. */
  async cancel(signal: AbortSignal): Promise<void> {
    const socket = this.#client.connection.stream;
    if (!this.#sendCancel) return;
    // A cancel that overtakes its query is ignored, so it is repeated.
    for (let pauseMs = 20; this.isRunning || this.#wasCutInMidQuery; pauseMs *= 1.5) {
      await this.#sendCancel(signal);
      if (socket.destroyed) return;
      // The server awaits the stream's next message, so only its hanging up shows that it has stopped.
      if (this.#isMuted) {
        socket.removeAllListeners('data').removeAllListeners('readable').end().resume();
      }
      await Promise.race([this.settle(), sleep(pauseMs, undefined, { ref: false })]);
      if (this.#isClosed) return;
    }
  }

  cut(): void {
    this.#client.connection.stream.destroy();
  }

  /** Resolves once the server has hung up, or has had time to. */
  async close(): Promise<void> {
    if (!this.isBroken && this.#client._connected) {
      await Promise.race([this.#client.end(), sleep(GOODBYE_MS, undefined, { ref: false })]);
    }
    this.cut();
  }
}
