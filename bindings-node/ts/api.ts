/** Everything that the package exports. */
/// <reference lib="esnext.disposable" preserve="true" />
export {
  AcquireTimeoutError,
  ConfigError,
  PermanentError,
  PoolClosedError,
  PoolError,
  QueueFullError,
  StaleLeaseError,
  UnavailableError,
} from './errors';
export { Pool } from './pool';
export {
  type PostgresConfig,
  type PostgresSession,
  PostgresSessions,
  type PostgresStep,
} from './postgres';
export { PENDING } from './resource';
export {
  acquire,
  close,
  configure,
  observe,
  open,
  pool,
  replace,
  resize,
  retireAll,
  snapshot,
  stats,
  tryAcquire,
  use,
} from './singleton';
export type * from './types';
