//! A hook that the driver must run, and report once.

use crate::core::Core;
use crate::effects::When;
use crate::hooks::ResetAnswer;
use crate::interpreter::{Any, Exclusive, Strong, allocate, finalize};
use millpond::engine::{
    self, Clock, CloseInChild, Created, Fault, Returning, SlotId, SystemClock, Verdict,
};
use millpond::{Hook, Reset};
use pyo3::prelude::*;
use pyo3::{PyTraverseError, PyVisit};

pub enum Work {
    /// The engine has asked for it.
    Job(engine::Job),
    /// A borrower has called an async pool's `reset`, and what that gave must be awaited.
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
    /// The job has a reference of its own, since `abort` can outlast `destroy`.
    resource: Option<Strong>,
    /// In a forked child, `slot` may be the number of another resource.
    process: u32,
}

impl Job {
    pub fn new(py: Python<'_>, core: Strong<Core>, work: Work) -> PyResult<Bound<'_, Self>> {
        let (hook, slot) = match &work {
            Work::Job(job) if job.hook() == Hook::Reset => ("finish_reset", job.slot()),
            Work::Job(job) => (job.hook().name(), job.slot()),
            Work::Reset(returning) => ("reset", returning.slot()),
        };
        let (resource, process) = (core.get().resource(py, slot), std::process::id());
        allocate(py, Self { core, work: Exclusive::new(Some(work)), hook, slot, resource, process })
    }

    /// Runs a threaded pool's next job on this thread. Returns whether there was one.
    pub fn run_next(core: &Bound<'_, Core>) -> PyResult<bool> {
        let _mark = core.get().enter_hook(core.py())?;
        let Some(job) = Self::take(core.clone())?.map(Strong::from) else { return Ok(false) };
        core.get().driver(core.py())?.run(job.bind(core.py())).map(|()| true)
    }

    fn take_work(&self) -> Option<Work> {
        self.work.replace(None).filter(|_| self.process == std::process::id())
    }

    fn report(&self, py: Python<'_>, when: When, result: Result<Reset, Fault>) -> PyResult<()> {
        let (core, Some(work)) = (self.core.get(), self.take_work()) else { return Ok(()) };
        if matches!(&work, Work::Job(job) if job.hook() == Hook::Destroy) {
            core.forget(self.slot);
        }
        core.drive(py, when, |engine, effects| match (work, result) {
            (Work::Reset(returning), result) => {
                let verdict = result.map_or_else(Verdict::ResetFailed, Verdict::Reset);
                engine.returned(returning, verdict, effects);
            }
            (Work::Job(job), Err(fault)) if job.hook() == Hook::Create => {
                engine.created(job, Err(fault), effects);
            }
            (Work::Job(job), Err(fault)) => engine.finished(job, Err(fault), effects),
            (Work::Job(job), Ok(Reset::Done)) => engine.finished(job, Ok(()), effects),
            (Work::Job(job), Ok(_)) => engine.finished(job, Err(Fault::unanswered()), effects),
        })
    }
}

#[pymethods]
impl Job {
    #[staticmethod]
    fn take<'py>(core: Bound<'py, Core>) -> PyResult<Option<Bound<'py, Self>>> {
        let job = core.get().state().jobs.with(|jobs| jobs.pop_front());
        job.map(|job| Self::new(core.py(), core.into(), Work::Job(job))).transpose()
    }

    #[getter]
    fn resource<'py>(&self, py: Python<'py>) -> Option<Any<'py>> {
        self.resource.as_ref().map(|resource| resource.bind(py).clone())
    }

    #[getter]
    fn timeout(&self) -> Option<f64> {
        let left = self.work.with(|work| match work {
            Some(Work::Job(job)) => job.deadline().after(SystemClock.now()),
            _ => None,
        });
        left.map(|left| left.as_secs_f64())
    }

    #[getter]
    fn is_reported(&self) -> bool {
        self.work.with(|work| work.is_none())
    }

    fn created(
        &self,
        py: Python<'_>,
        resource: Any<'_>,
        resets: bool,
        descriptors: Vec<i32>,
    ) -> PyResult<()> {
        let (core, Some(Work::Job(job))) = (self.core.get(), self.take_work()) else {
            return Ok(());
        };
        core.state().resources.with(|resources| resources.insert(self.slot, resource.into()));
        let descriptors: Vec<_> = descriptors.into_iter().filter_map(CloseInChild::new).collect();
        if !descriptors.is_empty() {
            core.state().descriptors.with(|all| all.insert(self.slot, descriptors));
        }
        let created = Ok(Created { handle: 0, resets });
        core.drive(py, When::OnWorker, |engine, effects| engine.created(job, created, effects))
    }

    fn returned(&self, py: Python<'_>, answer: Any<'_>) -> PyResult<()> {
        match ResetAnswer::read(self.core.get(), answer) {
            ResetAnswer::Known(result) => self.report(py, When::OnWorker, result),
            ResetAnswer::Other(_) => self.report(py, When::OnWorker, Ok(Reset::Done)),
        }
    }

    fn failed(&self, error: &Any<'_>) -> PyResult<()> {
        self.report(
            error.py(),
            When::OnWorker,
            Err(self.core.get().state().exceptions.fault(error)?),
        )
    }

    fn __traverse__(&self, visit: PyVisit<'_>) -> Result<(), PyTraverseError> {
        self.resource.iter().try_for_each(|resource| resource.traverse(&visit))?;
        self.core.traverse(&visit)
    }
}

impl Drop for Job {
    fn drop(&mut self) {
        if !self.is_reported() {
            finalize(|py| self.report(py, When::Dropping, Err(Fault::said("it never ended"))));
        }
    }
}
