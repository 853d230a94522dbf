//! The engine's reports as plain tuples, in the order of the fields in `_records.py`.

use crate::errors::exception_of;
use millpond::{CloseReport, Event, EventKind, Holder, ResourceInfo, Stats};
use pyo3::IntoPyObjectExt;
use pyo3::prelude::*;
use pyo3::types::PyTuple;

pub type HolderRow = (f64, Option<String>);
pub type ResourceRow = (u64, &'static str, f64, Option<f64>, u64, Option<HolderRow>);

fn holder(holder: Holder) -> HolderRow {
    (holder.held_for.as_secs_f64(), holder.site)
}

pub fn resources(rows: Vec<ResourceInfo>) -> Vec<ResourceRow> {
    let row = |it: ResourceInfo| {
        let (age, last_use) = (it.age.as_secs_f64(), it.last_use.map(|ago| ago.as_secs_f64()));
        (it.id, it.state.name(), age, last_use, it.uses, it.holder.map(holder))
    };
    rows.into_iter().map(row).collect()
}

pub fn close_report(report: CloseReport) -> (usize, Vec<ResourceRow>) {
    (report.outstanding, resources(report.resources))
}

pub fn stats(py: Python<'_>, it: Stats) -> PyResult<Bound<'_, PyTuple>> {
    macro_rules! row {
        ($($field:expr),*) => { PyTuple::new(py, [$($field.into_bound_py_any(py)?),*]) };
    }
    row![
        it.size,
        it.idle,
        it.in_use,
        it.creating,
        it.waiting,
        it.stuck,
        it.breaker_open,
        it.min_size,
        it.max_size,
        it.max_idle,
        it.acquired,
        it.waited,
        it.wait_time.as_secs_f64(),
        it.timeouts,
        it.created,
        it.create_time.as_secs_f64(),
        it.create_failures,
        it.destroyed,
        it.leaks
    ]
}

pub fn event<'py>(py: Python<'py>, pool: &str, event: Event) -> PyResult<Bound<'py, PyTuple>> {
    let (kind, error) = (event.kind.name(), exception_of(py, event.cause.as_ref()));
    let (mut reason, mut hook, mut duration, mut held_by) = (None, None, None, None);
    match event.kind {
        EventKind::Create(took) => duration = Some(took.as_secs_f64()),
        EventKind::Destroy(why) => reason = Some(why.name()),
        EventKind::HookFailure(which) => hook = Some(which.name()),
        EventKind::Leak(who) => held_by = Some(holder(who)),
        EventKind::Timeout | EventKind::BreakerOpen | EventKind::BreakerClose => {}
    }
    (kind, pool, event.message, reason, hook, error, duration, held_by, event.is_warning)
        .into_pyobject(py)
}
