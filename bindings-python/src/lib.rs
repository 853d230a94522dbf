//! `millpond._native`: the engine, and everything that happens on a borrower's own thread.
//!
//! The Python package around it runs the other hooks, on [`workers`] or in tasks. `_native.pyi` declares the
//! interface between the two. One loan goes through these files in order:
//!
//! 1. [`pools`] has `borrow` and `acquire`.
//! 2. [`lease`] for threads, or [`task_call`] for asyncio, has what those return.
//! 3. [`borrow`] asks the pool's [`source`] for its [`core`], and tries the fast path.
//! 4. Failing that, [`call`] does what the engine says: it waits, and runs [`hooks`].
//! 5. [`loan`] holds the resource, and gives it back.
//!
//! No lock here is held while Python code runs, and Python code runs beneath a Rust frame only
//! through [`interpreter`].

mod async_lease;
mod borrow;
mod cached;
mod call;
mod callbacks;
mod core;
mod coroutine;
mod effects;
mod errors;
mod gate;
mod hooks;
mod interpreter;
mod job;
mod lease;
mod loan;
mod pools;
mod records;
mod sessions;
mod site;
mod source;
mod task_call;
mod values;
mod workers;

#[pyo3::pymodule(gil_used = false)]
mod _native {
    #[pymodule_export]
    use crate::{
        async_lease::{AsyncLease, PendingRelease},
        core::Core,
        coroutine::Done,
        gate::Gate,
        hooks::Unfinished,
        job::Job,
        lease::{Lease, Scope},
        pools::{TaskSource, ThreadSource, close_in_task, close_on_thread},
        sessions::{Session, Siblings},
        source::Source,
        task_call::TaskCall,
        values::{already_configured, bad_hook, unconfigured},
        workers::run_thread,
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
