/** One loan's stand-in for a client. Listeners and properties that its borrower adds stay on it. */
import { EventEmitter } from 'node:events';
import { type Readable, Stream } from 'node:stream';
import millpond = require('millpond');
import { Client } from 'pg';
import type { Wire } from './wire';

type Method = (...parameters: unknown[]) => unknown;

const ADDS_LISTENER = /^(on|once|(add|prepend|prependOnce)Listener)$/;
const ignore = (): void => {};
const stale = (): Error =>
  new millpond.StaleLeaseError(
    'this client was used after its loan had ended; await all its work before releasing it',
  );

/** Fails a late call in the way that pg would have failed it. */
function refuse(name: PropertyKey, parameters: unknown[]): unknown {
  if (name !== 'query' && name !== 'end' && name !== 'connect') throw stale();
  const first = Object(parameters[0]);
  const callback = [...parameters, first.callback].findLast((it) => typeof it === 'function');
  const isSubmittable = typeof first.submit === 'function';
  if (!callback && !isSubmittable) return Promise.reject(stale());
  process.nextTick(callback ?? ((error: Error) => first.handleError(error)), stale());
  return isSubmittable ? first : undefined;
}

export class Loan<C extends Client> implements ProxyHandler<C> {
  readonly handle: C;
  readonly #client: C;
  readonly #wire: Wire;
  readonly #removeTypeParsers: () => void;
  #isOver = false;
  /** What the borrower's calls have returned since the client was last idle. */
  #results: unknown[] = [];
  /** A subclass's methods that are under way. They have the client itself. */
  #unfinishedCalls = 0;

  constructor(client: C, wire: Wire) {
    this.#client = client;
    this.#wire = wire;
    this.#removeTypeParsers = wire.markTypeParsers();
    this.handle = new Proxy(Object.create(Object.getPrototypeOf(client)), this);
  }

  get(own: C, name: string | symbol): unknown {
    const isOwn = name in EventEmitter.prototype || Object.hasOwn(own, name);
    if (isOwn && !(this.#isOver && ADDS_LISTENER.test(String(name)))) return own[name as keyof C];
    const value: unknown = this.#client[name as keyof C];
    if (typeof value === 'function') {
      return new Proxy(value as Method, {
        apply: (method, _, given) => this.#call(name, method, given),
      });
    }
    if (this.#isOver && value !== undefined && typeof name === 'string') throw stale();
    return value;
  }

  has(own: C, name: string | symbol): boolean {
    return name in own || name in this.#client;
  }

  #call(name: PropertyKey, method: Method, parameters: unknown[]): unknown {
    if (this.#isOver) return refuse(name, parameters);
    if (this.#wire.isIdle && this.#unfinishedCalls === 0) this.#results = [];
    let result = method.apply(this.#client, parameters);
    if (result instanceof Promise && method !== Client.prototype[name as keyof Client]) {
      this.#unfinishedCalls++;
      result = result.finally(() => this.#unfinishedCalls--);
    }
    this.#results.push(result);
    return result === this.#client ? this.handle : result;
  }

  /** Returns whether work had to be abandoned. */
  end(): boolean {
    this.#isOver = true;
    this.#removeTypeParsers();
    if (!this.#wire.isRunning && this.#unfinishedCalls === 0) return false;
    const error = stale();
    this.#wire.abandon(error, this.#unfinishedCalls > 0);
    // Whoever waits for that work hears that it failed. If nobody does, that must not end the process.
    for (const result of this.#results) {
      if (result instanceof Promise) result.catch(ignore);
      if (result instanceof EventEmitter) result.on('error', ignore);
      if (result instanceof Stream)
        process.nextTick(() => (result as Readable).destroyed || result.emit('error', error));
    }
    return true;
  }
}
