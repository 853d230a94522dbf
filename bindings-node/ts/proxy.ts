/** A stand-in for a resource, which goes through its lease for every use. */
import { inspect } from 'node:util';
import { refuse } from './options';
import type { Lease, ResourceProxy } from './types';

type Method = (...parameters: unknown[]) => unknown;

const CLOSERS = new Set<PropertyKey>(['close', Symbol.dispose, Symbol.asyncDispose]);

export function createProxy<T>(lease: Lease<T>): ResourceProxy<T> {
  if (Object(lease.resource) !== lease.resource) {
    throw refuse('a resource behind proxy()', lease.resource, 'an object or a function');
  }
  const live = (): Method => lease.resource as Method;
  const close = (): Promise<void> => lease.release();
  const guarded = new WeakMap<Method, Method>();

  /** Keeps the resource itself from escaping, as it would from a method that returns `this`. */
  const hide = (value: unknown, resource: unknown): unknown => {
    if (value === resource) return proxy;
    if (!(value instanceof Promise) || value.constructor !== Promise) return value;
    // A promise with more to it, such as `cancel`, would lose that.
    if (Object.keys(value).length > 0) return value;
    return value.then((result: unknown) => (result === resource ? proxy : result));
  };

  /** A method that was read during the loan must not work after it. */
  const guard = (method: Method): Method => {
    if (!guarded.has(method)) {
      const apply = (_: Method, __: unknown, parameters: unknown[]): unknown => {
        const resource = live();
        return hide(Reflect.apply(method, resource, parameters), resource);
      };
      guarded.set(method, new Proxy(method, { apply }));
    }
    return guarded.get(method)!;
  };

  // Not the resource, whose frozen properties a proxy would have to give out as they are.
  const target = Object.assign(typeof live() === 'function' ? (): void => {} : {}, {
    [inspect.custom]: () => (lease.released ? '[released resource]' : live()),
  });
  const proxy: unknown = new Proxy(target, {
    get(_, key) {
      if (CLOSERS.has(key)) return close;
      // Any async function that returns the proxy asks this.
      if (key === 'then') return undefined;
      const value: unknown = Reflect.get(live(), key);
      if (value === live()) return proxy;
      return typeof value === 'function' && key !== 'constructor' ? guard(value as Method) : value;
    },
    apply: (_, __, parameters) => guard(live())(...parameters),
    set: (_, key, value) => Reflect.set(live(), key, value),
    has: (_, key) => Reflect.has(live(), key),
    ownKeys: () => Reflect.ownKeys(live()),
    deleteProperty: (_, key) => Reflect.deleteProperty(live(), key),
    defineProperty: (_, key, property) => Reflect.defineProperty(live(), key, property),
    getPrototypeOf: () => Reflect.getPrototypeOf(live()),
    setPrototypeOf: (_, prototype) => Reflect.setPrototypeOf(live(), prototype),
    preventExtensions: () => false,
    getOwnPropertyDescriptor(_, key) {
      const property = Reflect.getOwnPropertyDescriptor(live(), key);
      return property && { ...property, configurable: true };
    },
  });
  return proxy as ResourceProxy<T>;
}
