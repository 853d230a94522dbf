//! The engine's errors, events and reports as plain JavaScript objects.

use crate::pool::Thrown;
use millpond::tables::StatValue;
use millpond::{Cause, Error, Event};
use napi_derive::napi;
use std::time::Duration;

pub fn millis(duration: Duration) -> f64 {
    duration.as_secs_f64() * 1e3
}

pub fn stat_number(value: StatValue) -> f64 {
    match value {
        StatValue::Count(count) => count as f64,
        StatValue::Flag(flag) => flag.into(),
        StatValue::Time(time) => millis(time),
    }
}

fn thrown_id(cause: Option<&Cause>) -> Option<u32> {
    cause?.downcast_ref::<Thrown>().map(|thrown| thrown.id)
}

#[napi(object, object_from_js = false)]
pub struct Failure {
    #[napi(
        ts_type = "'AcquireTimeout' | 'QueueFull' | 'Unavailable' | 'PoolClosed' | 'StaleLease' | 'Config'"
    )]
    pub kind: String,
    pub message: String,
    /// The number of the value that a hook threw, if that is to blame.
    pub cause: Option<u32>,
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        let (kind, message) = (format!("{:?}", error.kind()), error.message().into());
        Self { kind, message, cause: thrown_id(error.cause()) }
    }
}

#[napi(object, object_from_js = false, use_nullable = true)]
pub struct Holder {
    pub held_for_ms: f64,
    /// `file:line`, if it was recorded.
    pub site: Option<String>,
}

impl From<millpond::Holder> for Holder {
    fn from(holder: millpond::Holder) -> Self {
        Self { held_for_ms: millis(holder.held_for), site: holder.site }
    }
}

#[napi(object, object_from_js = false, use_nullable = true)]
pub struct ResourceInfo {
    /// Counts up from 1 as creates begin. Messages name resources by it.
    pub id: f64,
    #[napi(
        ts_type = "'creating' | 'idle' | 'in_use' | 'validating' | 'resetting' | 'destroying' | 'stuck'"
    )]
    pub state: &'static str,
    pub age_ms: f64,
    /// The time since it was last lent or returned; `null` before its first loan.
    pub last_use_ms: Option<f64>,
    pub uses: f64,
    pub holder: Option<Holder>,
}

impl From<millpond::ResourceInfo> for ResourceInfo {
    fn from(info: millpond::ResourceInfo) -> Self {
        Self {
            id: info.id as f64,
            state: info.state.name(),
            age_ms: millis(info.age),
            last_use_ms: info.last_use.map(millis),
            uses: info.uses as f64,
            holder: info.holder.map(Into::into),
        }
    }
}

#[napi(object, object_from_js = false)]
pub struct CloseReport {
    /// Resources still lent, or still in a hook. Each is destroyed when that ends.
    pub outstanding: f64,
    pub resources: Vec<ResourceInfo>,
}

impl From<millpond::CloseReport> for CloseReport {
    fn from(report: millpond::CloseReport) -> Self {
        let resources = report.resources.into_iter().map(Into::into).collect();
        Self { outstanding: report.outstanding as f64, resources }
    }
}

/// A `PoolEvent`, before TypeScript has put in the thrown value.
#[napi(object, object_from_js = false)]
pub struct EventRecord {
    pub kind: &'static str,
    pub pool: String,
    pub message: String,
    pub is_warning: bool,
    pub cause: Option<u32>,
    pub reason: Option<&'static str>,
    pub hook: Option<&'static str>,
    pub duration_ms: Option<f64>,
    pub holder: Option<Holder>,
}

impl From<Event> for EventRecord {
    fn from(event: Event) -> Self {
        let details = event.kind.details();
        Self {
            kind: event.kind.name(),
            pool: event.pool,
            message: event.message,
            is_warning: event.is_warning,
            cause: thrown_id(event.cause.as_ref()),
            reason: details.reason.map(|reason| reason.name()),
            hook: details.hook.map(|hook| hook.name()),
            duration_ms: details.duration.copied().map(millis),
            holder: details.holder.cloned().map(Into::into),
        }
    }
}
