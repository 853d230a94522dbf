//! `millpond._native`: the engine, the queueing of callers, and the calls that a borrower makes.
//!
//! The Python package around it runs the jobs and keeps time. No lock here is held while Python
//! code runs, and Python code runs beneath a Rust frame only through [`interpreter`].

mod acquisition;
mod bell;
mod cached;
mod core;
mod errors;
mod gate;
mod holding;
mod inspection;
mod interpreter;
mod job;
mod lease;
mod lender;
mod parting;
mod records;
mod request;
mod sessions;
mod site;
mod values;
mod wait;

#[pyo3::pymodule(gil_used = false)]
mod _native {
    #[pymodule_export]
    use crate::{
        acquisition::{Acquisition, Done},
        bell::Bell,
        core::Core,
        errors::{already_configured, bad_hook, unconfigured},
        gate::Gate,
        inspection::Unfinished,
        job::Job,
        lease::{AsyncLease, Lease, Scope},
        lender::{Lender, TaskLender, ThreadLender},
        parting::Parting,
        sessions::{Session, Siblings},
        wait::Wait,
    };

    #[pymodule_export]
    const VERSION: &str = env!("CARGO_PKG_VERSION");

    #[pymodule_export]
    const PENDING: Unfinished = Unfinished(millpond::Reset::Pending);

    #[pymodule_export]
    const DEFERRED: Unfinished = Unfinished(millpond::Reset::Deferred);

    #[pymodule_init]
    fn init(module: &pyo3::Bound<'_, pyo3::types::PyModule>) -> pyo3::PyResult<()> {
        crate::cached::fill_pyo3s_cells(module.py())
    }
}
