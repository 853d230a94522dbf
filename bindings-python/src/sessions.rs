//! `millpond-sql` for the database adapters.

use crate::errors::raise;
use crate::interpreter::{Exclusive, without_collecting};
use millpond_sql::{
    self as sql, Config, MySql, Postgres, PostgresClient, Setup, Step, Transaction,
};
use pyo3::exceptions::PyRuntimeError;
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyTuple};

/// What the sessions of one pool share.
#[pyclass(frozen, module = "millpond._native")]
pub struct Siblings(sql::Siblings);

#[pymethods]
impl Siblings {
    #[new]
    fn new() -> Self {
        Self(sql::Siblings::default())
    }
}

/// What to say to one connection's server. A transaction's state is `I`, `T` or `E`, as PostgreSQL has it.
#[pyclass(frozen, module = "millpond._native")]
pub struct Session(Exclusive<Box<dyn sql::Session>>);

/// From the adapter's `Settings`.
fn config(settings: &Bound<'_, PyAny>) -> PyResult<(Config, sql::Siblings)> {
    let setup = match settings.getattr("setup")? {
        setup if setup.is_none() => Setup::None,
        setup if setup.is_callable() => Setup::Function,
        text => Setup::Sql(text.extract()?),
    };
    let resets_session = settings.getattr("resets_session")?.extract()?;
    let siblings = settings.getattr("siblings")?.cast::<Siblings>()?.get().0.clone();
    Ok((Config { setup, resets_session, opt_out: "reset_session=False" }, siblings))
}

fn exception(py: Python<'_>, error: sql::Error) -> PyErr {
    match error {
        sql::Error::Refused(advice) => raise(py, millpond::Error::config(advice)),
        sql::Error::Unfit(reason) => PyRuntimeError::new_err(reason),
    }
}

#[pymethods]
impl Session {
    #[staticmethod]
    fn postgres(
        settings: &Bound<'_, PyAny>,
        announced_pid: i64,
        announced: Vec<(String, Option<String>)>,
        shows_only_last_tag: bool,
    ) -> PyResult<Self> {
        let announced = announced.into_iter().filter_map(|(name, it)| Some((name, it?))).collect();
        let client = PostgresClient { announced_pid, announced, shows_only_last_tag };
        let (config, siblings) = config(settings)?;
        Ok(Self(Exclusive::new(Box::new(Postgres::new(config, client, siblings)))))
    }

    #[staticmethod]
    fn mysql(settings: &Bound<'_, PyAny>) -> PyResult<Self> {
        let (config, siblings) = config(settings)?;
        Ok(Self(Exclusive::new(Box::new(MySql::new(config, siblings)))))
    }

    #[staticmethod]
    fn is_permanent_refusal(code: &str) -> bool {
        sql::is_permanent_refusal(code)
    }

    /// The settings whose values `postgres` should be given.
    #[staticmethod]
    fn announced() -> [&'static str; 8] {
        Postgres::ANNOUNCED
    }

    fn hear(&self, py: Python<'_>, sql: &str, parameters: Vec<Option<String>>) -> PyResult<()> {
        self.0.with(|it| it.hear(sql, &parameters)).map_err(|error| exception(py, error))
    }

    fn open(&self, state: &str) {
        self.0.with(|it| it.open(Transaction::from_status(state)));
    }

    fn reset(&self, py: Python<'_>, state: &str, prepared: Option<usize>) -> PyResult<()> {
        self.0
            .with(|it| it.reset(Transaction::from_status(state), prepared))
            .map_err(|error| exception(py, error))
    }

    /// As `reset`, but gives its text if it is one query that has only to succeed. `next` is then not needed.
    fn reset_at_once<'py>(
        &self,
        py: Python<'py>,
        state: &str,
        prepared: usize,
    ) -> PyResult<Option<Bound<'py, PyBytes>>> {
        let state = Transaction::from_status(state);
        let query =
            self.0.with(|it| it.reset(state, Some(prepared)).map(|()| it.take_lone_query()));
        let query = query.map_err(|error| exception(py, error))?;
        Ok(query.map(|text| PyBytes::new(py, text.as_bytes())))
    }

    /// The name of the driver's method for the next step, and its arguments; `None` at the end.
    fn next<'py>(&self, py: Python<'py>, reply: &str) -> PyResult<Option<Bound<'py, PyTuple>>> {
        let step = self.0.with(|it| it.next(reply)).map_err(|error| exception(py, error))?;
        let words: &[&str] = match &step {
            None => return Ok(None),
            Some(Step::Run(sql)) => &["run", sql],
            Some(Step::Ask(sql)) => &["ask", sql],
            Some(Step::Commit) => &["commit"],
            Some(Step::CallSetup) => &["call_setup"],
            Some(Step::ForgetStatements) => &["forget_statements"],
            Some(Step::ResetConnection) => &["wipe"],
        };
        without_collecting(py, || PyTuple::new(py, words)).map(Some)
    }

    fn explain(&self, py: Python<'_>, code: &str) -> Option<PyErr> {
        self.0.with(|it| it.explain(code)).map(|error| exception(py, error))
    }

    fn note_statement(&self, sql: &[u8]) {
        self.0.with(|it| it.note_statement(sql));
    }

    fn note_error(&self, code: &str) {
        self.0.with(|it| it.note_error(code));
    }

    fn listens_to(&self, channel: &str) -> bool {
        self.0.with(|it| it.listens_to(channel))
    }

    #[getter]
    fn is_last_step(&self) -> bool {
        self.0.with(|it| it.is_last_step())
    }

    #[getter]
    fn is_in_doubt(&self) -> bool {
        self.0.with(|it| it.is_in_doubt())
    }

    #[getter]
    fn is_retired(&self) -> bool {
        self.0.with(|it| it.is_retired())
    }

    #[getter]
    fn is_behind_pooler(&self) -> bool {
        self.0.with(|it| it.is_behind_pooler())
    }
}
