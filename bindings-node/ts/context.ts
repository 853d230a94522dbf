/** The async context of the pool's own work, which belongs to no request. */
import { AsyncResource } from 'node:async_hooks';
import { addon } from './native';

function createDetached(): AsyncResource {
  let resource!: AsyncResource;
  // The package may itself be loaded inside a request.
  addon.callWithoutContext(() => {
    resource = new AsyncResource('millpond');
  });
  return resource;
}

export const detached = createDetached();
