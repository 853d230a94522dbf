//! The calls that take or give more than numbers. A loan that goes well needs none of them.

use crate::host::Host;
use crate::options::{Raw, value};
use crate::pool::Pool;
use crate::records::{CloseReport, EventRecord, Failure, ResourceInfo};
use millpond::engine::{Dialect, Engine, Hooks, Options};
use napi::bindgen_prelude::Either;
use napi::{Env, Result};
use napi_derive::napi;
use std::ffi::CString;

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
    let mut options = Options::new(Dialect::Node);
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
pub fn free_pool(env: &Env, pool: u32) -> Result<()> {
    Host::with(env, |host| drop(host.pools.remove(pool as usize)))
}

/// Each size is a list of one value, or of none if it stays as it is. The effects are left to be taken.
#[napi(catch_unwind)]
pub fn resize(env: &Env, pool: u32, max: Vec<Raw>, min: Vec<Raw>) -> Result<Option<Failure>> {
    Host::with(env, |host| {
        let Pool { engine, effects, .. } = &mut host.pools[pool as usize];
        engine.resize(max.first().map(value), min.first().map(value), effects).err().map(Into::into)
    })
}

#[napi(catch_unwind)]
pub fn snapshot(env: &Env, pool: u32) -> Result<Vec<ResourceInfo>> {
    let resources = Host::with(env, |host| host.pools[pool as usize].engine.snapshot())?;
    Ok(resources.into_iter().map(Into::into).collect())
}

#[napi(catch_unwind)]
pub fn is_closed(env: &Env, pool: u32) -> Result<bool> {
    Host::with(env, |host| host.pools[pool as usize].engine.is_closed())
}

/// Gives the number and text of what a hook threw. The operation that reports its failure comes next.
#[napi(catch_unwind)]
pub fn note_thrown(env: &Env, pool: u32, id: u32, text: String, is_permanent: bool) -> Result<()> {
    Host::with(env, |host| host.pools[pool as usize].note_thrown(id, text, is_permanent))
}

/// Returns the number that stands for a place in the user's code, for `Register.Site`.
#[napi(catch_unwind)]
pub fn add_site(env: &Env, site: String) -> Result<u32> {
    let site = CString::new(site.replace('\0', "\\0"))?;
    Host::with(env, |host| host.shared.add_site(site) as u32)
}

#[napi(catch_unwind)]
pub fn take_failure(env: &Env) -> Result<Failure> {
    Host::with(env, |host| host.shared.failure.take().expect("a failure"))
}

#[napi(catch_unwind)]
pub fn take_report(env: &Env) -> Result<CloseReport> {
    Host::with(env, |host| host.shared.report.take().expect("a report"))
}

#[napi(catch_unwind)]
pub fn take_event(env: &Env) -> Result<EventRecord> {
    Host::with(env, |host| host.shared.event.take().expect("an event"))
}
