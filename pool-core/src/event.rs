//! What the pool tells `on_event`.

use crate::error::Cause;
use crate::stats::Holder;
use std::fmt;
use std::time::Duration;

/// One of the caller's callbacks.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum Hook {
    Create,
    Destroy,
    Validate,
    Reset,
    IsBroken,
    Abort,
}

impl Hook {
    /// The hook's name in snake case.
    pub fn name(self) -> &'static str {
        match self {
            Self::Create => "create",
            Self::Destroy => "destroy",
            Self::Validate => "validate",
            Self::Reset => "reset",
            Self::IsBroken => "is_broken",
            Self::Abort => "abort",
        }
    }
}

/// Why a resource was destroyed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reason {
    /// Its holder discarded it.
    Discarded,
    /// Its scope was interrupted, so a reply may still be on its way.
    Interrupted,
    /// Its scope failed, with an error that is not known to leave it fit for use.
    Dirty,
    /// `is_broken` said so, or failed.
    Broken,
    /// `validate` rejected it.
    ValidateFailed,
    /// `reset` failed.
    ResetFailed,
    /// `validate` or `reset` ran past `hook_timeout`.
    HookTimeout,
    /// It was unused for `idle_timeout`.
    IdleTimeout,
    /// It reached `max_lifetime`.
    MaxLifetime,
    /// It served `max_uses` loans.
    MaxUses,
    /// More than `max_idle` were idle.
    MaxIdle,
    /// There was no room for it, after a resize or a late create.
    Surplus,
    /// `retire_all` was called.
    Retired,
    /// The pool closed.
    Closed,
}

impl Reason {
    /// A stable name in snake case, fit for a metric's label.
    pub fn name(self) -> &'static str {
        match self {
            Self::Discarded => "discarded",
            Self::Interrupted => "interrupted",
            Self::Dirty => "dirty",
            Self::Broken => "broken",
            Self::ValidateFailed => "validate_failed",
            Self::ResetFailed => "reset_failed",
            Self::HookTimeout => "hook_timeout",
            Self::IdleTimeout => "idle_timeout",
            Self::MaxLifetime => "max_lifetime",
            Self::MaxUses => "max_uses",
            Self::MaxIdle => "max_idle",
            Self::Surplus => "surplus",
            Self::Retired => "retired",
            Self::Closed => "closed",
        }
    }
}

/// What an event carries, whatever its kind. A field that does not apply is `None`.
#[derive(Clone, Copy, Debug, Default)]
#[allow(missing_docs)]
pub struct EventDetails<'a> {
    pub duration: Option<&'a Duration>,
    pub reason: Option<&'a Reason>,
    pub hook: Option<&'a Hook>,
    pub holder: Option<&'a Holder>,
}

/// One variant of [`EventKind`].
#[derive(Clone, Copy, Debug)]
pub struct EventKindRow {
    /// Its name in snake case.
    pub name: &'static str,
    /// The lines of its comment.
    pub doc: &'static [&'static str],
}

macro_rules! declare_event_kinds {
    ($($(#[doc = $doc:literal])* $kind:ident $(($detail:ident: $type:ty))? = $name:literal,)*) => {
        /// What happened.
        #[derive(Clone, Debug)]
        #[non_exhaustive]
        pub enum EventKind {
            $($(#[doc = $doc])* $kind $(($type))?,)*
        }

        impl EventKind {
            /// A stable name in snake case.
            pub fn name(&self) -> &'static str {
                match self {
                    $(Self::$kind { .. } => $name,)*
                }
            }

            /// What it carries, in the one shape that the other languages' events have.
            pub fn details(&self) -> EventDetails<'_> {
                let mut details = EventDetails::default();
                match self {
                    $(Self::$kind $(($detail))? => { $(details.$detail = Some($detail);)? })*
                }
                details
            }
        }

        /// Every variant of [`EventKind`]. C numbers them by their place here.
        pub const EVENT_KINDS: &[EventKindRow] = &[$(EventKindRow { name: $name, doc: &[$($doc),*] }),*];
    };
}

// To add a kind, add a row here and in docs/options.md, and run `make generate`. It must go last, so
// that C's numbers do not change. What it carries is named after a field of `EventDetails`.
declare_event_kinds! {
    /// A resource was made. It carries the time that this took.
    Create(duration: Duration) = "create",
    /// A resource was destroyed. It carries the reason.
    Destroy(reason: Reason) = "destroy",
    /// A hook failed or ran past its timeout. It carries which hook.
    HookFailure(hook: Hook) = "hook_failure",
    /// A caller's deadline passed.
    Timeout = "timeout",
    /// A loan reached `warn_leak_after`, or its lease was collected unreleased. It carries the
    /// loan's age and site.
    Leak(holder: Holder) = "leak",
    /// Callers now fail at once.
    BreakerOpen = "breaker_open",
    /// Creates work again.
    BreakerClose = "breaker_close",
    /// Waiters are giving up, so the newest are now served first.
    Overload = "overload",
    /// Waiters are served in order of arrival again.
    OverloadEnd = "overload_end",
}

/// Something that an operator may want to know.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Event {
    /// What happened.
    pub kind: EventKind,
    /// The pool's name, as it was given.
    pub pool: String,
    /// One line of plain text that names the pool.
    pub message: String,
    /// The hook's own error, if it raised one.
    pub cause: Option<Cause>,
    /// Whether this goes to the host's log when there is no `on_event`.
    pub is_warning: bool,
}

impl fmt::Display for Event {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}
