//! What does not fit in a register: errors, events, snapshots and the rarer effects.

use crate::host::Host;
use crate::pool::{Stage, Thrown};
use millpond::engine::{Clock, Outcome, SystemClock};
use millpond::{Cause, Error, Event, Holder, Hook, ResourceInfo};
use napi::{Env, Result};
use napi_derive::napi;
use std::time::Duration;

pub fn millis(duration: Duration) -> f64 {
    duration.as_secs_f64() * 1e3
}

fn thrown(cause: Option<&Cause>) -> Option<u32> {
    cause?.downcast_ref::<Thrown>().map(|thrown| thrown.id)
}

#[napi(object, object_from_js = false)]
pub struct Failure {
    pub kind: String,
    pub message: String,
    pub cause: Option<u32>,
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        let (kind, message) = (format!("{:?}", error.kind()), error.message().into());
        Self { kind, message, cause: thrown(error.cause()) }
    }
}

#[napi(object, object_from_js = false, use_nullable = true)]
pub struct HolderRow {
    pub held_for_ms: f64,
    pub site: Option<String>,
}

impl From<Holder> for HolderRow {
    fn from(holder: Holder) -> Self {
        Self { held_for_ms: millis(holder.held_for), site: holder.site }
    }
}

#[napi(object, object_from_js = false, use_nullable = true)]
pub struct ResourceRow {
    pub id: f64,
    pub state: &'static str,
    pub age_ms: f64,
    pub last_use_ms: Option<f64>,
    pub uses: f64,
    pub holder: Option<HolderRow>,
}

fn rows(resources: Vec<ResourceInfo>) -> Vec<ResourceRow> {
    let row = |info: ResourceInfo| ResourceRow {
        id: info.id as f64,
        state: info.state.name(),
        age_ms: millis(info.age),
        last_use_ms: info.last_use.map(millis),
        uses: info.uses as f64,
        holder: info.holder.map(Into::into),
    };
    resources.into_iter().map(row).collect()
}

#[napi(object, object_from_js = false)]
pub struct EventRow {
    pub kind: &'static str,
    pub message: String,
    pub is_warning: bool,
    pub cause: Option<u32>,
    pub reason: Option<&'static str>,
    pub hook: Option<&'static str>,
    pub duration_ms: Option<f64>,
    pub holder: Option<HolderRow>,
}

impl From<Event> for EventRow {
    fn from(event: Event) -> Self {
        let details = event.kind.details();
        Self {
            kind: event.kind.name(),
            message: event.message,
            is_warning: event.is_warning,
            cause: thrown(event.cause.as_ref()),
            reason: details.reason.map(|reason| reason.name()),
            hook: details.hook.map(|hook| hook.name()),
            duration_ms: details.duration.copied().map(millis),
            holder: details.holder.cloned().map(Into::into),
        }
    }
}

#[napi(object, object_from_js = false)]
pub struct CloseRow {
    pub outstanding: f64,
    pub resources: Vec<ResourceRow>,
}

/// With none of the three outcomes, `open` has succeeded.
#[napi(object, object_from_js = false)]
#[derive(Default)]
pub struct WakeRow {
    pub waiter: u32,
    pub slot: Option<u32>,
    pub report: Option<CloseRow>,
    pub failure: Option<Failure>,
}

#[napi(object, object_from_js = false)]
pub struct JobRow {
    pub hook: &'static str,
    pub slot: u32,
}

/// Empty lists are left out, since each costs as much to make as the rest of a job.
#[napi(object, object_from_js = false)]
pub struct EffectRows {
    pub wakes: Option<Vec<WakeRow>>,
    pub overdue: Option<Vec<u32>>,
    pub jobs: Option<Vec<JobRow>>,
    /// Set if the timer has moved; infinite if it can stop.
    pub timer_ms: Option<f64>,
    pub events: Option<Vec<EventRow>>,
    /// Thrown values that nothing after these rows will refer to.
    pub forgotten: Option<Vec<u32>>,
}

fn unless_empty<T>(rows: impl IntoIterator<Item = T>) -> Option<Vec<T>> {
    Some(Vec::from_iter(rows)).filter(|rows| !rows.is_empty())
}

#[napi(catch_unwind)]
pub fn take_effects(env: &Env, pool: u32) -> Result<EffectRows> {
    Host::with(env, |host| {
        let (pool, effects) = (&mut host.pools[pool as usize], &mut host.effects);
        let wakes = unless_empty(effects.wakes.drain(..).map(|(waiter, outcome)| {
            let row = WakeRow { waiter, ..WakeRow::default() };
            match outcome {
                Outcome::Lent(loan) => WakeRow { slot: Some(pool.lend(loan)), ..row },
                Outcome::Opened => row,
                Outcome::Closed(report) => {
                    let outstanding = report.outstanding as f64;
                    let report = CloseRow { outstanding, resources: rows(report.resources) };
                    WakeRow { report: Some(report), ..row }
                }
                Outcome::Failed(error) => WakeRow { failure: Some(error.into()), ..row },
            }
        }));
        let jobs = unless_empty(effects.jobs.drain(..).map(|job| JobRow {
            hook: if job.hook() == Hook::Reset { "finishReset" } else { job.hook().name() },
            slot: pool.keep(job.slot(), Stage::Running(job)),
        }));
        let timer_ms = std::mem::take(&mut effects.timer_moved)
            .then(|| pool.engine.next_tick().after(SystemClock.now()))
            .map(|left| left.map_or(f64::INFINITY, millis));
        let overdue = unless_empty(effects.overdue.drain(..));
        let events = unless_empty(effects.events.drain(..).map(EventRow::from));
        effects.drop_errors();
        let forgotten = unless_empty(pool.forgotten());
        EffectRows { wakes, overdue, jobs, timer_ms, events, forgotten }
    })
}

#[napi(catch_unwind)]
pub fn take_failure(env: &Env) -> Result<Option<Failure>> {
    Host::with(env, |host| host.failure.take().map(Failure::from))
}

#[napi(catch_unwind)]
pub fn snapshot(env: &Env, pool: u32) -> Result<Vec<ResourceRow>> {
    Host::with(env, |host| rows(host.pools[pool as usize].engine.snapshot()))
}

#[napi(catch_unwind)]
pub fn is_closed(env: &Env, pool: u32) -> Result<bool> {
    Host::with(env, |host| host.pools[pool as usize].engine.is_closed())
}
