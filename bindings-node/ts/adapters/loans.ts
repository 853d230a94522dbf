/** Finds the lease of a resource, for libraries that give back the resource itself. */
import type { Lease } from 'millpond';

export class Loans<T> {
  /** Lists, since two primitives may be equal. An object keeps its list, which saves time. */
  readonly #ofObjects = new WeakMap<object, Lease<T>[]>();
  readonly #ofPrimitives = new Map<T, Lease<T>[]>();

  add(lease: Lease<T>): T {
    const { resource } = lease;
    const leases = this.#find(resource);
    if (leases) leases.push(lease);
    else if (isObject(resource)) this.#ofObjects.set(resource, [lease]);
    else this.#ofPrimitives.set(resource, [lease]);
    return resource;
  }

  has(resource: T): boolean {
    return Boolean(this.#find(resource)?.length);
  }

  take(resource: T): Lease<T> | undefined {
    const leases = this.#find(resource);
    if (leases?.length === 1 && !isObject(resource)) this.#ofPrimitives.delete(resource);
    return leases?.pop();
  }

  #find(resource: T): Lease<T>[] | undefined {
    return isObject(resource) ? this.#ofObjects.get(resource) : this.#ofPrimitives.get(resource);
  }
}

function isObject(value: unknown): value is object {
  return (typeof value === 'object' && value !== null) || typeof value === 'function';
}
