//! The process-wide singleton.

use crate::config::millpond_config;
use crate::error::{boundary, millpond_error, required};
use crate::handle::{SINGLETON, millpond_pool};
use crate::status::millpond_status;

/// The singleton's handle, for any function that takes a pool. It is never NULL, never changes, and
/// follows `millpond_global_replace`. Until it is configured, calls give `MILLPOND_CONFIG_ERROR`.
#[unsafe(no_mangle)]
pub extern "C" fn millpond_global() -> *mut millpond_pool {
    (&raw const SINGLETON).cast_mut()
}

/// Configures the singleton. It fails while an earlier one is open; if threads race, one wins.
#[unsafe(no_mangle)]
pub extern "C" fn millpond_global_init(
    config: Option<&millpond_config>,
    error: Option<&mut millpond_error>,
) -> millpond_status {
    boundary(error, || Ok(SINGLETON.current.configure(required(config, "config")?.build(None)?)?))
}

/// Configures the singleton, and closes the old one, if any, without waiting. Callers who were waiting
/// move to the new pool, and old leases stay valid. A bad config changes nothing.
#[unsafe(no_mangle)]
pub extern "C" fn millpond_global_replace(
    config: Option<&millpond_config>,
    error: Option<&mut millpond_error>,
) -> millpond_status {
    boundary(error, || {
        SINGLETON.current.replace(required(config, "config")?.build(None)?);
        Ok(())
    })
}
