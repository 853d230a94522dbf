//! A pool's options. `table.rs` lists them, and this file stores them and sets them by name.

mod dialect;
mod hints;
mod kinds;
mod table;

pub use dialect::{Dialect, Value};
pub use kinds::{IdleOrder, OptionKind};

use crate::clock::Span;
use crate::error::Error;

const NO_LIMIT: usize = usize::MAX;
/// The default of an option that [`Options::limits`] works out from `max_size` until it is set.
const FOLLOWS_MAX_SIZE: Option<usize> = None;

/// One option.
#[derive(Clone, Copy, Debug)]
pub struct OptionRow {
    /// Its name in snake case, without a unit.
    pub name: &'static str,
    /// The lines of its comment.
    pub doc: &'static [&'static str],
    /// What it takes.
    pub kind: OptionKind,
    store: fn(&mut Options, &str, Value<'_>) -> Result<(), Error>,
}

impl OptionRow {
    /// Its name as `dialect` spells it.
    pub fn name_in(&self, dialect: Dialect) -> String {
        dialect.spell(self.name, self.kind == OptionKind::Time)
    }
}

macro_rules! declare_options {
    ($($(#[doc = $doc:literal])* $name:ident: $type:ty = $default:expr, $kind:ident $rule:tt;)*) => {
        /// A pool's options, set by name and checked as they are set.
        #[derive(Clone, Debug)]
        pub struct Options {
            pub(crate) dialect: Dialect,
            $(pub(crate) $name: $type,)*
        }

        impl Options {
            /// The defaults.
            pub fn new(dialect: Dialect) -> Self {
                Self { dialect, $($name: $default,)* }
            }
        }

        /// Every option.
        pub const OPTIONS: &[OptionRow] = &[$(OptionRow {
            name: stringify!($name),
            doc: &[$($doc),*],
            kind: OptionKind::$kind,
            store: |options, name, value| {
                options.$name = kinds::$kind $rule.check(options.dialect, name, value)?.into();
                Ok(())
            },
        }),*];
    };
}

crate::option_table!(declare_options);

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
    /// Every name that [`set`](Self::set) accepts in `dialect`.
    pub fn names(dialect: Dialect) -> impl Iterator<Item = String> {
        OPTIONS.iter().map(move |option| option.name_in(dialect))
    }

    /// The pool's name, as it was given.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Sets the option that this dialect calls `name`. A refused value changes nothing.
    pub fn set(&mut self, name: &str, value: Value<'_>) -> Result<(), Error> {
        let dialect = self.dialect;
        match OPTIONS.iter().find(|option| option.name_in(dialect) == name) {
            Some(option) => (option.store)(self, name, value),
            None => Err(dialect.unknown(name, Self::names(dialect).chain(hook_names(dialect)))),
        }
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
        kinds::Size { least }.check(self.dialect, &self.dialect.spell(name, false), value)
    }
}

/// Names that bindings take beside the options, which a misspelling may also have meant.
fn hook_names(dialect: Dialect) -> impl Iterator<Item = String> {
    let own: &[_] = match dialect {
        Dialect::Rust | Dialect::C => &["abort"],
        Dialect::Python => &["abort", "lend", "revoke", "keep_on", "close_in_child"],
        Dialect::Node => &["lend", "revoke", "keep_on", "trace_borrows"],
    };
    ["create", "destroy", "validate", "reset", "finish_reset", "is_broken", "on_event"]
        .iter()
        .chain(own)
        .map(move |name| dialect.spell(name, false))
}
