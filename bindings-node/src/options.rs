//! Users' raw values on their way to the engine, and the engine's words for refusing them.

use crate::host::Host;
use crate::pool::Pool;
use crate::reports::Failure;
use millpond::Error;
use millpond::engine::{Dialect, Engine, Hooks, Options, Value};
use napi::bindgen_prelude::{Either, Either4, Null};
use napi::{Env, Result};
use napi_derive::napi;

const NODE: Dialect = Dialect::Node;

/// A value of any other type, as Node prints it.
#[napi(object, object_to_js = false)]
pub struct Shown {
    pub shown: String,
}

type Raw = Either4<f64, String, Null, Shown>;

fn value(raw: &Raw) -> Value<'_> {
    match raw {
        Either4::A(number) => Value::Float(*number),
        Either4::B(text) => Value::Text(text),
        Either4::C(Null) => Value::Null,
        Either4::D(other) => Value::Other(&other.shown),
    }
}

fn given(raw: &Either<Raw, ()>) -> Option<Value<'_>> {
    match raw {
        Either::A(raw) => Some(value(raw)),
        Either::B(()) => None,
    }
}

#[napi(object, object_to_js = false)]
pub struct HooksGiven {
    pub validate: bool,
    pub reset: bool,
    pub is_broken: bool,
}

#[napi(object, object_from_js = false)]
pub struct NewPool {
    pub id: u32,
    pub name: String,
}

#[napi(catch_unwind)]
pub fn create_pool(
    env: &Env,
    settings: Vec<(String, Raw)>,
    given: HooksGiven,
) -> Result<Either<NewPool, Failure>> {
    let mut options = Options::new(NODE);
    let hooks = Hooks { validate: given.validate, is_broken: given.is_broken, ..Hooks::default() };
    let checked = settings.iter().try_for_each(|(name, raw)| options.set(name, value(raw)));
    match checked.and_then(|()| Engine::new(options, hooks)) {
        Ok(engine) => Host::with(env, |host| {
            let name = engine.options().name().into();
            let id = host.pools.insert(Pool::new(engine, given.reset)) as u32;
            Either::A(NewPool { id, name })
        }),
        Err(error) => Ok(Either::B(error.into())),
    }
}

#[napi(catch_unwind)]
pub fn resize(
    env: &Env,
    pool: u32,
    max_size: Either<Raw, ()>,
    min_size: Either<Raw, ()>,
) -> Result<Option<Failure>> {
    Host::with(env, |host| {
        let engine = &host.pools[pool as usize].engine;
        engine.resize(given(&max_size), given(&min_size), &mut host.effects).err().map(Into::into)
    })
}

#[napi(catch_unwind)]
pub fn refuse(name: String, raw: Raw, allowed: String) -> Failure {
    NODE.refuse(&name, value(&raw), allowed).into()
}

#[napi(catch_unwind)]
pub fn refuse_name(name: String, known: Vec<String>) -> Failure {
    NODE.unknown(&name, known).into()
}

#[napi(catch_unwind)]
pub fn refuse_hook(name: String, raw: Either<Raw, ()>) -> Failure {
    NODE.bad_hook(&name, given(&raw)).into()
}

#[napi(catch_unwind)]
pub fn check_timeout(raw: Raw) -> Option<Failure> {
    NODE.timeout(value(&raw)).err().map(Into::into)
}

#[napi(catch_unwind)]
pub fn check_priority(raw: Raw) -> Option<Failure> {
    NODE.priority(value(&raw)).err().map(Into::into)
}

#[napi(catch_unwind)]
pub fn unconfigured() -> Failure {
    NODE.unconfigured().into()
}

#[napi(catch_unwind)]
pub fn already_configured() -> Failure {
    NODE.already_configured().into()
}

#[napi(catch_unwind)]
pub fn stale_lease() -> Failure {
    Error::stale_lease().into()
}
