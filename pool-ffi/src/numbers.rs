//! Counts and durations on their way to and from C.

use millpond::engine::{Dialect, Value};
use millpond::{Error, Timeout};
use std::time::Duration;

// millpond.h.in defines these two, in the words of <stdint.h>.
pub(crate) const NO_LIMIT: i64 = i64::MAX;
pub(crate) const DEFAULT_TIMEOUT: i64 = i64::MIN;

/// A count or a number of milliseconds, for the engine to check.
#[inline]
pub(crate) fn number(value: i64) -> Value<'static> {
    if value == NO_LIMIT { Value::Null } else { Value::Int(value.into()) }
}

/// The timeout of one call.
#[inline]
pub(crate) fn timeout(ms: i64) -> Result<Timeout, Error> {
    if ms == DEFAULT_TIMEOUT { Ok(Timeout::Default) } else { Dialect::C.timeout(number(ms)) }
}

pub(crate) fn millis(duration: Duration) -> f64 {
    duration.as_secs_f64() * 1e3
}
