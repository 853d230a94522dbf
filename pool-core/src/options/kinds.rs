//! The kinds of value that an option can take, and how each is checked.

use super::dialect::{Dialect, Value};
use crate::clock::Span;
use crate::error::Error;

const LARGEST_POOL: usize = 1_000_000;

/// What an option takes, which decides its type in each language.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum OptionKind {
    /// A string that is not empty.
    Text,
    /// An [`IdleOrder`].
    Order,
    /// A number of resources.
    Size,
    /// A count, or no limit.
    Limit,
    /// A duration, or never.
    Time,
}

/// Which idle resource is lent next.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum IdleOrder {
    /// A recently used one, so that the surplus ages out.
    Recent,
    /// The one that has been idle longest, so that use is spread evenly.
    Fifo,
}

impl IdleOrder {
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Recent => "recent",
            Self::Fifo => "fifo",
        }
    }
}

// Each kind has a struct of the same name, which holds one option's rule. In each `check`, `name`
// is the option's name as the user wrote it.

pub(super) struct Text {
    pub longest: usize,
}

impl Text {
    pub fn check(self, dialect: Dialect, name: &str, value: Value<'_>) -> Result<String, Error> {
        match value {
            Value::Text(text) if (1..=self.longest).contains(&text.len()) => Ok(text.into()),
            _ => {
                let allowed = format_args!("a string of 1 to {} bytes", self.longest);
                Err(dialect.refuse(name, value, allowed))
            }
        }
    }
}

pub(super) struct Order {}

impl Order {
    pub fn check(self, dialect: Dialect, name: &str, value: Value<'_>) -> Result<IdleOrder, Error> {
        match value {
            Value::Text("recent") => Ok(IdleOrder::Recent),
            Value::Text("fifo") => Ok(IdleOrder::Fifo),
            _ => Err(dialect.refuse(name, value, "\"recent\" or \"fifo\"")),
        }
    }
}

pub(super) struct Size {
    pub least: usize,
}

impl Size {
    pub fn check(self, dialect: Dialect, name: &str, value: Value<'_>) -> Result<usize, Error> {
        dialect.count(name, value, (self.least, LARGEST_POOL), false)
    }
}

pub(super) struct Limit {
    pub least: usize,
}

impl Limit {
    pub fn check(self, dialect: Dialect, name: &str, value: Value<'_>) -> Result<usize, Error> {
        dialect.count(name, value, (self.least, usize::MAX), true)
    }
}

pub(super) struct Time {
    pub may_be_zero: bool,
}

impl Time {
    pub fn check(self, dialect: Dialect, name: &str, value: Value<'_>) -> Result<Span, Error> {
        let span = dialect.duration(value).ok().map(Span::from);
        span.filter(|span| self.may_be_zero || *span > Span::ZERO)
            .ok_or_else(|| dialect.refuse_duration(name, value, self.may_be_zero))
    }
}
