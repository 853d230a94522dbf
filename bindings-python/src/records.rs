//! The engine's reports as plain tuples, in the order of the fields in `_records.py`.

use crate::errors::exception_of;
use millpond::tables::StatValue;
use millpond::{CloseReport, Event, Holder, ResourceInfo, Stats};
use pyo3::prelude::*;
use pyo3::types::{PyBool, PyFloat, PyInt, PyTuple};
use std::time::Duration;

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

pub fn stats(py: Python<'_>, stats: Stats) -> PyResult<Bound<'_, PyTuple>> {
    let field = |value| match value {
        StatValue::Count(count) => PyInt::new(py, count).into_any(),
        StatValue::Flag(flag) => PyBool::new(py, flag).to_owned().into_any(),
        StatValue::Time(time) => PyFloat::new(py, time.as_secs_f64()).into_any(),
    };
    PyTuple::new(py, stats.map_values(field))
}

pub fn event<'py>(py: Python<'py>, pool: &str, event: Event) -> PyResult<Bound<'py, PyTuple>> {
    let (kind, error) = (event.kind.name(), exception_of(py, event.cause.as_ref()));
    let details = event.kind.details();
    let reason = details.reason.map(|reason| reason.name());
    let hook = details.hook.map(|hook| hook.name());
    let duration = details.duration.map(Duration::as_secs_f64);
    let held_by = details.holder.cloned().map(holder);
    (kind, pool, event.message, reason, hook, error, duration, held_by, event.is_warning)
        .into_pyobject(py)
}
