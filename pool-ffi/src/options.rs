//! A setter for each option. The engine judges the values. They are written out because cbindgen does
//! not expand macros.

use crate::config::{millpond_config, set_option};
use crate::status::millpond_status;
use crate::text;
use millpond::engine::{Dialect, Value};
use millpond::{Error, Timeout};
use std::ffi::c_char;

// The header defines these two by hand, in the words of <stdint.h>.
pub(crate) const NO_LIMIT: i64 = i64::MAX;
pub(crate) const DEFAULT_TIMEOUT: i64 = i64::MIN;

/// Which idle resource is lent next.
pub type millpond_idle_order = i32;

/// Lend a recently used resource, so that the surplus ages out.
pub const MILLPOND_IDLE_RECENT: millpond_idle_order = 0;
/// Lend the resource that has been idle longest, so that use is spread evenly.
pub const MILLPOND_IDLE_FIFO: millpond_idle_order = 1;

#[inline]
pub(crate) fn number(value: i64) -> Value<'static> {
    if value == NO_LIMIT { Value::Null } else { Value::Int(value.into()) }
}

/// The timeout of one call.
#[inline]
pub(crate) fn timeout(ms: i64) -> Result<Timeout, Error> {
    if ms == DEFAULT_TIMEOUT { Ok(Timeout::Default) } else { Dialect::C.timeout(number(ms)) }
}

fn set(config: Option<&mut millpond_config>, name: &'static str, value: i64) -> millpond_status {
    set_option(config, name, |options| options.set(name, number(value)))
}

/// Names the pool in errors and events, in 1 to 256 bytes. Default: "default".
#[unsafe(no_mangle)]
pub unsafe extern "C" fn millpond_config_set_name(
    config: Option<&mut millpond_config>,
    name: *const c_char,
) -> millpond_status {
    // SAFETY: the header's contract.
    let value = match unsafe { text::borrow(name) } {
        Some(name) => name.to_str().map_or(Value::Other("text that is not UTF-8"), Value::Text),
        None => Value::Other("NULL"),
    };
    set_option(config, "name", |options| options.set("name", value))
}

/// Which idle resource is lent next. Default: `MILLPOND_IDLE_RECENT`.
#[unsafe(no_mangle)]
pub extern "C" fn millpond_config_set_idle_order(
    config: Option<&mut millpond_config>,
    order: millpond_idle_order,
) -> millpond_status {
    const NAME: &str = "idle_order";
    const ALLOWED: &str = "MILLPOND_IDLE_RECENT or MILLPOND_IDLE_FIFO";
    set_option(config, NAME, |options| match order {
        MILLPOND_IDLE_RECENT => options.set(NAME, Value::Text("recent")),
        MILLPOND_IDLE_FIFO => options.set(NAME, Value::Text("fifo")),
        _ => Err(Dialect::C.refuse(NAME, number(order.into()), ALLOWED)),
    })
}

/// How many resources are kept alive, and refilled unprompted. Default: 0.
#[unsafe(no_mangle)]
pub extern "C" fn millpond_config_set_min_size(
    config: Option<&mut millpond_config>,
    count: i64,
) -> millpond_status {
    set(config, "min_size", count)
}

/// The cap on resources, from 1 to 1,000,000. Default: 10.
#[unsafe(no_mangle)]
pub extern "C" fn millpond_config_set_max_size(
    config: Option<&mut millpond_config>,
    count: i64,
) -> millpond_status {
    set(config, "max_size", count)
}

/// Idle resources beyond this retire within a second. Default: `max_size`.
#[unsafe(no_mangle)]
pub extern "C" fn millpond_config_set_max_idle(
    config: Option<&mut millpond_config>,
    count: i64,
) -> millpond_status {
    set(config, "max_idle", count)
}

/// How long an acquire waits. Default: 30 s.
#[unsafe(no_mangle)]
pub extern "C" fn millpond_config_set_acquire_timeout_ms(
    config: Option<&mut millpond_config>,
    ms: i64,
) -> millpond_status {
    set(config, "acquire_timeout_ms", ms)
}

/// Beyond this many waiting callers, an acquire fails at once. Callers for whom the pool has room are not
/// counted. Default: no limit.
#[unsafe(no_mangle)]
pub extern "C" fn millpond_config_set_max_waiters(
    config: Option<&mut millpond_config>,
    count: i64,
) -> millpond_status {
    set(config, "max_waiters", count)
}

/// A resource unused for this long retires, down to `min_size`. Default: 10 min.
#[unsafe(no_mangle)]
pub extern "C" fn millpond_config_set_idle_timeout_ms(
    config: Option<&mut millpond_config>,
    ms: i64,
) -> millpond_status {
    set(config, "idle_timeout_ms", ms)
}

/// A resource retires at this age, less up to a quarter drawn at random. Default: 30 min.
#[unsafe(no_mangle)]
pub extern "C" fn millpond_config_set_max_lifetime_ms(
    config: Option<&mut millpond_config>,
    ms: i64,
) -> millpond_status {
    set(config, "max_lifetime_ms", ms)
}

/// Loans before a resource retires. Default: no limit.
#[unsafe(no_mangle)]
pub extern "C" fn millpond_config_set_max_uses(
    config: Option<&mut millpond_config>,
    count: i64,
) -> millpond_status {
    set(config, "max_uses", count)
}

/// A resource unused for this long is validated before a loan; with 0, always. Default: 500 ms.
#[unsafe(no_mangle)]
pub extern "C" fn millpond_config_set_validate_after_ms(
    config: Option<&mut millpond_config>,
    ms: i64,
) -> millpond_status {
    set(config, "validate_after_ms", ms)
}

/// How often an idle resource is validated. Default: 2 min.
#[unsafe(no_mangle)]
pub extern "C" fn millpond_config_set_validate_every_ms(
    config: Option<&mut millpond_config>,
    ms: i64,
) -> millpond_status {
    set(config, "validate_every_ms", ms)
}

/// When a `create` counts as stuck. Default: 30 s.
#[unsafe(no_mangle)]
pub extern "C" fn millpond_config_set_create_timeout_ms(
    config: Option<&mut millpond_config>,
    ms: i64,
) -> millpond_status {
    set(config, "create_timeout_ms", ms)
}

/// When a `validate`, `reset` or `destroy` counts as stuck. Default: 5 s.
#[unsafe(no_mangle)]
pub extern "C" fn millpond_config_set_hook_timeout_ms(
    config: Option<&mut millpond_config>,
    ms: i64,
) -> millpond_status {
    set(config, "hook_timeout_ms", ms)
}

/// Creates at once. Default: a quarter of `max_size`, and at least 4.
#[unsafe(no_mangle)]
pub extern "C" fn millpond_config_set_max_creating(
    config: Option<&mut millpond_config>,
    count: i64,
) -> millpond_status {
    set(config, "max_creating", count)
}

/// How many stuck resources may exist beyond `max_size`. Default: `max_size`, or 0 if that is 1.
#[unsafe(no_mangle)]
pub extern "C" fn millpond_config_set_max_stuck(
    config: Option<&mut millpond_config>,
    count: i64,
) -> millpond_status {
    set(config, "max_stuck", count)
}

/// Failed rounds of create in a row before callers fail at once. Default: 5.
#[unsafe(no_mangle)]
pub extern "C" fn millpond_config_set_breaker_threshold(
    config: Option<&mut millpond_config>,
    count: i64,
) -> millpond_status {
    set(config, "breaker_threshold", count)
}

/// A loan this old is reported, once. Default: 60 s.
#[unsafe(no_mangle)]
pub extern "C" fn millpond_config_set_warn_leak_after_ms(
    config: Option<&mut millpond_config>,
    ms: i64,
) -> millpond_status {
    set(config, "warn_leak_after_ms", ms)
}
