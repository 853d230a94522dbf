//! The options, their defaults, and the one place where they are checked.

mod dialect;

pub use dialect::{Dialect, Value};

use crate::engine::Span;
use crate::error::Error;

const LARGEST_POOL: usize = 1_000_000;
const LONGEST_NAME: usize = 256;

/// Which idle resource is lent next.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum IdleOrder {
    /// A recently used one, so that the surplus ages out.
    Recent,
    /// The one that has been idle longest, so that use is spread evenly.
    Fifo,
}

/// A pool's options, set by name and checked as they are set.
#[derive(Clone, Debug)]
pub struct Options {
    pub(crate) dialect: Dialect,
    pub(crate) name: String,
    pub(crate) min_size: usize,
    pub(crate) max_size: usize,
    // These three follow `max_size` until they are set. In every count, `usize::MAX` is no limit.
    max_idle: Option<usize>,
    max_creating: Option<usize>,
    max_stuck: Option<usize>,
    pub(crate) max_waiters: usize,
    pub(crate) max_uses: usize,
    pub(crate) breaker_threshold: usize,
    pub(crate) idle_order: IdleOrder,
    pub(crate) acquire_timeout: Span,
    pub(crate) idle_timeout: Span,
    pub(crate) max_lifetime: Span,
    pub(crate) validate_after: Span,
    pub(crate) validate_every: Span,
    pub(crate) create_timeout: Span,
    pub(crate) hook_timeout: Span,
    pub(crate) warn_leak_after: Span,
}

/// What an option accepts, and where it is kept.
enum Field {
    Name,
    Order,
    /// From this up to `LARGEST_POOL`.
    Size(usize, fn(&mut Options) -> &mut usize),
    /// From this up, or no limit.
    Limit(usize, fn(&mut Options) -> &mut usize),
    /// Zero or more, or never.
    Wait(fn(&mut Options) -> &mut Span),
    /// Above zero, or never.
    Period(fn(&mut Options) -> &mut Span),
}

const FIELDS: [(&str, Field); 18] = [
    ("name", Field::Name),
    ("min_size", Field::Size(0, |o| &mut o.min_size)),
    ("max_size", Field::Size(1, |o| &mut o.max_size)),
    ("max_idle", Field::Limit(0, |o| o.max_idle.insert(0))),
    ("acquire_timeout", Field::Wait(|o| &mut o.acquire_timeout)),
    ("max_waiters", Field::Limit(0, |o| &mut o.max_waiters)),
    ("idle_timeout", Field::Period(|o| &mut o.idle_timeout)),
    ("max_lifetime", Field::Period(|o| &mut o.max_lifetime)),
    ("max_uses", Field::Limit(1, |o| &mut o.max_uses)),
    ("idle_order", Field::Order),
    ("validate_after", Field::Wait(|o| &mut o.validate_after)),
    ("validate_every", Field::Period(|o| &mut o.validate_every)),
    ("create_timeout", Field::Period(|o| &mut o.create_timeout)),
    ("hook_timeout", Field::Period(|o| &mut o.hook_timeout)),
    ("max_creating", Field::Limit(1, |o| o.max_creating.insert(0))),
    ("max_stuck", Field::Limit(0, |o| o.max_stuck.insert(0))),
    ("breaker_threshold", Field::Limit(1, |o| &mut o.breaker_threshold)),
    ("warn_leak_after", Field::Period(|o| &mut o.warn_leak_after)),
];

/// The bounds that depend on a pool's size.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Limits {
    pub min_size: usize,
    pub max_size: usize,
    pub max_idle: usize,
    pub max_creating: usize,
    pub max_stuck: usize,
}

impl Options {
    /// The defaults.
    pub fn new(dialect: Dialect) -> Self {
        Self {
            dialect,
            name: "default".into(),
            min_size: 0,
            max_size: 10,
            max_idle: None,
            max_creating: None,
            max_stuck: None,
            max_waiters: usize::MAX,
            max_uses: usize::MAX,
            breaker_threshold: 5,
            idle_order: IdleOrder::Recent,
            acquire_timeout: Span::secs(30),
            idle_timeout: Span::secs(10 * 60),
            max_lifetime: Span::secs(30 * 60),
            validate_after: Span::millis(500),
            validate_every: Span::secs(2 * 60),
            create_timeout: Span::secs(30),
            hook_timeout: Span::secs(5),
            warn_leak_after: Span::secs(60),
        }
    }

    /// Every name that [`set`](Self::set) accepts in `dialect`.
    pub fn names(dialect: Dialect) -> impl Iterator<Item = String> {
        FIELDS.iter().map(move |(name, field)| {
            dialect.spell(name, matches!(field, Field::Wait(_) | Field::Period(_)))
        })
    }

    /// The pool's name, as it was given.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Sets the option that this dialect calls `name`. A refused value changes nothing.
    pub fn set(&mut self, name: &str, value: Value<'_>) -> Result<(), Error> {
        let dialect = self.dialect;
        let Some(index) = Self::names(dialect).position(|known| known == name) else {
            return Err(dialect.unknown(name, Self::names(dialect).chain(hook_names(dialect))));
        };
        match (&FIELDS[index].1, value) {
            (Field::Name, Value::Text(text)) if (1..=LONGEST_NAME).contains(&text.len()) => {
                self.name = text.into();
            }
            (Field::Name, _) => {
                let allowed = format_args!("a string of 1 to {LONGEST_NAME} bytes");
                return Err(dialect.refuse(name, value, allowed));
            }
            (Field::Order, Value::Text("recent")) => self.idle_order = IdleOrder::Recent,
            (Field::Order, Value::Text("fifo")) => self.idle_order = IdleOrder::Fifo,
            (Field::Order, _) => return Err(dialect.refuse(name, value, "\"recent\" or \"fifo\"")),
            (Field::Size(least, place), _) => {
                *place(self) = dialect.count(name, value, (*least, LARGEST_POOL), false)?;
            }
            (Field::Limit(least, place), _) => {
                *place(self) = dialect.count(name, value, (*least, usize::MAX), true)?;
            }
            (field @ (Field::Wait(place) | Field::Period(place)), _) => {
                let zero_works = matches!(field, Field::Wait(_));
                let span = dialect.duration(value).ok().map(Span::from);
                *place(self) = span
                    .filter(|span| zero_works || *span > Span::ZERO)
                    .ok_or_else(|| dialect.refuse_duration(name, value, zero_works))?;
            }
        }
        Ok(())
    }

    /// The bounds for a pool of this size, unless they contradict each other.
    pub(crate) fn limits(&self, min_size: usize, max_size: usize) -> Result<Limits, Error> {
        let limits = Limits {
            min_size,
            max_size,
            max_idle: self.max_idle.unwrap_or(max_size),
            max_creating: self.max_creating.unwrap_or((max_size / 4).max(4)),
            // A pool of one often guards something that must not exist twice.
            max_stuck: self.max_stuck.unwrap_or(if max_size == 1 { 0 } else { max_size }),
        };
        let spell = |name| self.dialect.spell(name, false);
        for (name, bound) in [("max_size", max_size), ("max_idle", limits.max_idle)] {
            if min_size > bound {
                let allowed = format_args!("at most {}, which is {bound}", spell(name));
                let value = Value::Int(min_size as i128);
                return Err(self.dialect.refuse(&spell("min_size"), value, allowed));
            }
        }
        Ok(limits)
    }

    /// Checks the arguments of `resize`.
    pub(crate) fn size(&self, name: &str, value: Value<'_>, least: usize) -> Result<usize, Error> {
        self.dialect.count(&self.dialect.spell(name, false), value, (least, LARGEST_POOL), false)
    }
}

/// Names that bindings take beside the options, which a misspelling may also have meant.
fn hook_names(dialect: Dialect) -> impl Iterator<Item = String> {
    let own = if dialect == Dialect::Node { "trace_borrows" } else { "abort" };
    ["create", "destroy", "validate", "reset", "is_broken", "on_event", own]
        .into_iter()
        .map(move |name| dialect.spell(name, false))
}
