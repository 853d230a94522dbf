//! Raw values from a host, and how each host spells names, units and misuse.

use super::hints::meant;
use crate::clock::Timeout;
use crate::error::{Error, ErrorKind};
use crate::text::Plain;
use heck::ToLowerCamelCase;
use std::fmt;
use std::time::Duration;

/// A value as the user gave it. Bindings convert the type and judge nothing.
#[derive(Clone, Copy, Debug)]
pub enum Value<'a> {
    /// `None`, `null`, or C's "no limit".
    Null,
    /// A whole number. As a duration it is in the dialect's unit.
    Int(i128),
    /// Any JavaScript number, or a Python `float`.
    Float(f64),
    /// A `Duration` or `timedelta`.
    Duration(Duration),
    /// A string.
    Text(&'a str),
    /// Anything else, booleans too, as the host would print it.
    Other(&'a str),
}

/// The language that messages are written for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum Dialect {
    Rust,
    C,
    Python,
    Node,
}

impl Dialect {
    /// A snake-case name as this language spells it. C and Node add the unit to a duration's.
    pub fn spell(self, name: &str, is_duration: bool) -> String {
        let in_millis = is_duration && matches!(self, Self::C | Self::Node);
        let name = format!("{name}{}", if in_millis { "_ms" } else { "" });
        if self == Self::Node { name.to_lower_camel_case() } else { name }
    }

    fn null(self) -> &'static str {
        match self {
            Self::Rust | Self::Python => "None",
            Self::C => "MILLPOND_NO_LIMIT",
            Self::Node => "null",
        }
    }

    /// The error for giving `value` where only `allowed` will do. `name` is as the user wrote it.
    pub fn refuse(self, name: &str, value: Value<'_>, allowed: impl fmt::Display) -> Error {
        let shown = match value {
            Value::Null => self.null().into(),
            Value::Int(number) => number.to_string(),
            Value::Float(number) if number.is_nan() && self == Self::Python => "nan (NaN)".into(),
            Value::Float(number) if self == Self::Node => {
                format!("{number:?}").trim_end_matches(".0").replace("inf", "Infinity")
            }
            Value::Float(number) => format!("{number:?}"),
            Value::Duration(duration) => format!("{duration:?}"),
            Value::Text(text) => format!("\"{}\"", Plain(text)),
            Value::Other(shown) => Plain(shown).to_string(),
        };
        Error::new(
            ErrorKind::Config,
            format!("{} must be {allowed}; got {shown}", Plain(name)),
            None,
        )
    }

    /// The error for a name that is not among `known`. It gives the one that was meant, or else all.
    pub fn unknown<S: AsRef<str>>(self, name: &str, known: impl IntoIterator<Item = S>) -> Error {
        let known = Vec::from_iter(known);
        let known = Vec::from_iter(known.iter().map(S::as_ref));
        let advice = match meant(name, &known) {
            Some(meant) => format!("did you mean {meant}?"),
            None => format!("the options are {}", known.join(", ")),
        };
        Error::new(ErrorKind::Config, format!("unknown option \"{}\"; {advice}", Plain(name)), None)
    }

    fn whole(self, value: Value<'_>) -> Option<i128> {
        match value {
            Value::Int(number) => Some(number),
            Value::Float(number) if self == Self::Node && number.fract() == 0.0 => {
                Some(number as i128)
            }
            _ => None,
        }
    }

    /// A count within `range`. With `nullable`, null gives `usize::MAX`.
    pub(crate) fn count(
        self,
        name: &str,
        value: Value<'_>,
        (least, most): (usize, usize),
        nullable: bool,
    ) -> Result<usize, Error> {
        if nullable && matches!(value, Value::Null) {
            return Ok(usize::MAX);
        }
        let count = self.whole(value).and_then(|number| usize::try_from(number).ok());
        count.filter(|count| (least..=most).contains(count)).ok_or_else(|| {
            let allowed = if nullable {
                format!("a whole number, {least} or more, or {} for no limit", self.null())
            } else {
                format!("a whole number from {least} to {most}")
            };
            self.refuse(name, value, allowed)
        })
    }

    /// A duration; `None` is never. Infinity is one more way to say so.
    #[inline]
    pub(crate) fn duration(self, value: Value<'_>) -> Result<Option<Duration>, ()> {
        let units = match value {
            Value::Null => return Ok(None),
            Value::Duration(duration) => return Ok(Some(duration)),
            Value::Int(number) if number >= 0 => number as f64,
            Value::Float(number) if number >= 0.0 => number,
            _ => return Err(()),
        };
        let nanos_per_unit = if matches!(self, Self::C | Self::Node) { 1e6 } else { 1e9 };
        // The cast saturates, at some 584 years.
        let nanos = (units * nanos_per_unit + 0.5) as u64;
        Ok((nanos < u64::MAX).then(|| Duration::from_nanos(nanos)))
    }

    pub(crate) fn refuse_duration(self, name: &str, value: Value<'_>, zero_works: bool) -> Error {
        let form = match self {
            Self::Rust => "a Duration",
            Self::Python => "a number of seconds or a timedelta",
            Self::C | Self::Node => "a number of milliseconds",
        };
        let range = if zero_works { "0 or more" } else { "above 0" };
        self.refuse(name, value, format_args!("{form}, {range}, or {} for no limit", self.null()))
    }

    /// Checks the timeout of one call.
    #[inline]
    pub fn timeout(self, value: Value<'_>) -> Result<Timeout, Error> {
        let refuse = |()| self.refuse_duration(&self.spell("timeout", true), value, true);
        self.duration(value).map(Timeout::from).map_err(refuse)
    }

    /// Checks the priority of one call.
    pub fn priority(self, value: Value<'_>) -> Result<i32, Error> {
        self.whole(value).and_then(|number| i32::try_from(number).ok()).ok_or_else(|| {
            let allowed = format_args!("a whole number from {} to {}", i32::MIN, i32::MAX);
            self.refuse("priority", value, allowed)
        })
    }

    /// The error for a hook that is missing (`None`) or cannot be called. `name` is as spelt here.
    pub fn bad_hook(self, name: &str, value: Option<Value<'_>>) -> Error {
        let null = if self == Self::C { "NULL" } else { self.null() };
        let allowed = match name {
            "create" => "a function that makes a resource".into(),
            "destroy" => format!("a function that closes a resource, or {null} if none is needed"),
            _ => format!("a function or {null}"),
        };
        match value {
            Some(value) => self.refuse(name, value, allowed),
            None => Error::config(format!("{name} is required: give {allowed}")),
        }
    }

    /// The error for using the singleton before it is configured.
    pub fn unconfigured(self) -> Error {
        let configure = if self == Self::C { "millpond_global_init" } else { "configure" };
        Error::config(format!(
            "the singleton pool is not configured; call {configure}() with your create and \
             destroy hooks first"
        ))
    }

    /// The error for configuring the singleton while it is open.
    pub fn already_configured(self) -> Error {
        let replace = if self == Self::C { "millpond_global_replace" } else { "replace" };
        Error::config(format!(
            "the singleton pool is already configured; call {replace}() to swap it, or close it first"
        ))
    }
}
