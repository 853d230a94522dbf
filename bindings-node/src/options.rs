//! Users' raw values on their way to the engine, and the engine's words for refusing them.

use crate::records::Failure;
use millpond::Error;
use millpond::engine::{Dialect, Plain, Value};
use napi::bindgen_prelude::{Either4, Null};
use napi_derive::napi;

/// A value of any other type, as Node prints it.
#[napi(object, object_to_js = false)]
pub struct Shown {
    pub shown: String,
}

/// A user's value, for the engine to judge.
#[napi]
pub type Raw = Either4<f64, String, Null, Shown>;

pub fn value(raw: &Raw) -> Value<'_> {
    match raw {
        Either4::A(number) => Value::Float(*number),
        Either4::B(text) => Value::Text(text),
        Either4::C(Null) => Value::Null,
        Either4::D(other) => Value::Other(&other.shown),
    }
}

#[napi(catch_unwind)]
pub fn refuse(name: String, raw: Raw, allowed: String) -> Failure {
    Dialect::Node.refuse(&name, value(&raw), allowed).into()
}

#[napi(catch_unwind)]
pub fn refuse_name(name: String, known: Vec<String>) -> Failure {
    Dialect::Node.unknown(&name, known).into()
}

/// `given` is empty if the hook is missing.
#[napi(catch_unwind)]
pub fn refuse_hook(name: String, given: Vec<Raw>) -> Failure {
    Dialect::Node.bad_hook(&name, given.first().map(value)).into()
}

#[napi(catch_unwind)]
pub fn check_call(timeout: Raw, priority: Raw) -> Option<Failure> {
    let checked = Dialect::Node.timeout(value(&timeout));
    checked.and_then(|_| Dialect::Node.priority(value(&priority))).err().map(Into::into)
}

#[napi(catch_unwind)]
pub fn unconfigured() -> Failure {
    Dialect::Node.unconfigured().into()
}

#[napi(catch_unwind)]
pub fn already_configured() -> Failure {
    Dialect::Node.already_configured().into()
}

#[napi(catch_unwind)]
pub fn stale_lease() -> Failure {
    Error::stale_lease().into()
}

/// A user's text as it may go into a message: on one line, and with passwords masked.
#[napi(catch_unwind)]
pub fn plain_text(text: String) -> String {
    Plain(&text).to_string()
}
