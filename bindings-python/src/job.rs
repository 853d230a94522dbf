//! A hook that the driver must run, and report once.

use crate::core::{Attend, Core};
use crate::interpreter::{Exclusive, Strong, finalize};
use millpond::engine::{self, Clock, Created, Fault, Returning, SlotId, SystemClock, Verdict};
use millpond::{Hook, Reset};
use pyo3::prelude::*;
use pyo3::{PyTraverseError, PyVisit};

pub enum Work {
    Job(engine::Job),
    /// The awaitable that an async pool's `reset` gave.
    Reset(Returning),
}

/// A hook to run. Reports after the first change nothing, and dropping it reports a failure.
#[pyclass(frozen, module = "millpond._native")]
pub struct Job {
    core: Strong<Core>,
    work: Exclusive<Option<Work>>,
    #[pyo3(get)]
    hook: &'static str,
    #[pyo3(get)]
    slot: SlotId,
    /// A share of its own, since `abort` can outlast `destroy`.
    resource: Option<Strong>,
    epoch: u64,
}

impl Job {
    pub fn new(py: Python<'_>, core: Strong<Core>, work: Work) -> Self {
        let (hook, slot) = match &work {
            Work::Job(job) if job.hook() == Hook::Reset => ("finish_reset", job.slot()),
            Work::Job(job) => (job.hook().name(), job.slot()),
            Work::Reset(returning) => ("reset", returning.slot()),
        };
        let resource = core.get().store().resources.get(&slot).map(|it| it.share(py));
        let epoch = core.get().epoch();
        Self { core, work: Exclusive::new(Some(work)), hook, slot, resource, epoch }
    }

    fn take(&self) -> Option<Work> {
        self.work.replace(None).filter(|_| self.epoch == self.core.get().epoch())
    }

    fn report(&self, py: Python<'_>, attend: Attend, result: Result<Reset, Fault>) -> PyResult<()> {
        let (core, Some(work)) = (self.core.get(), self.take()) else { return Ok(()) };
        let is_destroy = matches!(&work, Work::Job(job) if job.hook() == Hook::Destroy);
        let _destroyed = is_destroy.then(|| core.store().resources.remove(&self.slot));
        core.drive(py, attend, |engine, effects| match work {
            Work::Reset(returning) => {
                engine.returned(
                    returning,
                    result.map_or_else(Verdict::ResetFailed, Verdict::Reset),
                    effects,
                );
            }
            Work::Job(job) if job.hook() == Hook::Create => {
                engine.created(job, Err(result.err().unwrap_or_else(Fault::refused)), effects);
            }
            Work::Job(job) => {
                let ended = |it| (it == Reset::Done).then_some(()).ok_or_else(Fault::unanswered);
                engine.finished(job, result.and_then(ended), effects);
            }
        })
    }
}

#[pymethods]
impl Job {
    /// What the hook is to be given.
    #[getter]
    fn resource(&self, py: Python<'_>) -> Option<Py<PyAny>> {
        self.resource.as_ref().map(|resource| resource.clone_ref(py))
    }

    /// Seconds until the hook counts as stuck; `None` for never.
    #[getter]
    fn timeout(&self) -> Option<f64> {
        self.work.with(|work| match work {
            Some(Work::Job(job)) => {
                job.deadline().after(SystemClock.now()).map(|it| it.as_secs_f64())
            }
            _ => None,
        })
    }

    #[getter]
    fn is_unreported(&self) -> bool {
        self.work.with(|work| work.is_some())
    }

    /// `create` made `resource`, which has a reset or not.
    fn created(&self, resource: Bound<'_, PyAny>, resets: bool) -> PyResult<()> {
        let (core, py) = (self.core.get(), resource.py());
        let Some(Work::Job(job)) = self.take() else { return Ok(()) };
        let created = Created { handle: resource.as_ptr().expose_provenance(), resets };
        let _vacant = core.store().resources.insert(self.slot, resource.into());
        core.drive(py, Attend::Now, |engine, effects| engine.created(job, Ok(created), effects))
    }

    /// Any other hook has returned. Only the `answer` of `reset` or `finish_reset` is given.
    fn returned(&self, answer: &Bound<'_, PyAny>) -> PyResult<()> {
        let progress = self.core.get().progress(answer).unwrap_or(Ok(Reset::Done));
        self.report(answer.py(), Attend::Now, progress)
    }

    /// The hook raised `error`, or with `None` answered no.
    fn failed(&self, error: &Bound<'_, PyAny>) -> PyResult<()> {
        self.report(error.py(), Attend::Now, Err(self.core.get().fault(error)))
    }

    fn __traverse__(&self, visit: PyVisit<'_>) -> Result<(), PyTraverseError> {
        self.resource.iter().try_for_each(|resource| resource.traverse(&visit))?;
        self.core.traverse(&visit)
    }
}

impl Drop for Job {
    fn drop(&mut self) {
        if self.is_unreported() {
            finalize(|py| self.report(py, Attend::Later, Err(Fault::said("it never ended"))));
        }
    }
}
