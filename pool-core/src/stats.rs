//! What a pool reports about itself.

use crate::text::Roughly;
use std::fmt;
use std::time::Duration;

/// The value of one stat.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum StatValue {
    Count(u64),
    Flag(bool),
    Time(Duration),
}

/// One field of [`Stats`]. [`Stats::values`] shows its type.
#[derive(Clone, Copy, Debug)]
pub struct StatRow {
    /// Its name in snake case, without a unit.
    pub name: &'static str,
    /// The lines of its comment.
    pub doc: &'static [&'static str],
}

/// The [`StatValue`] for a field of the given type.
macro_rules! stat_value {
    (bool, $value:expr) => {
        StatValue::Flag($value)
    };
    (Duration, $value:expr) => {
        StatValue::Time($value)
    };
    ($integer:ident, $value:expr) => {
        StatValue::Count($value as u64)
    };
}

macro_rules! declare_stats {
    ($($(#[doc = $doc:literal])* $name:ident: $type:ident,)*) => {
        /// Counts at one moment, and totals since the pool was made (or since the fork, in a child).
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
        #[non_exhaustive]
        pub struct Stats {
            $($(#[doc = $doc])* pub $name: $type,)*
        }

        impl Stats {
            /// The fields, in the order of [`STATS`].
            #[inline]
            pub fn values(&self) -> [StatValue; STATS.len()] {
                self.map_values(|value| value)
            }

            /// As `values().map(convert)`, but quicker, since each field's type is known at compile time.
            #[inline]
            pub fn map_values<T>(&self, convert: impl Fn(StatValue) -> T) -> [T; STATS.len()] {
                [$(convert(stat_value!($type, self.$name))),*]
            }
        }

        /// Every field of [`Stats`].
        pub const STATS: &[StatRow] = &[$(StatRow {
            name: stringify!($name),
            doc: &[$($doc),*],
        }),*];
    };
}

// To add a stat, add a row here and in docs/options.md, and run `make generate`. It must go last,
// since C's struct and Python's tuple have their fields in this order.
declare_stats! {
    /// Resources that exist: idle, in use, or being validated or destroyed. Stuck ones are apart.
    size: usize,
    /// Resources waiting for a borrower.
    idle: usize,
    /// Resources lent, or being reset.
    in_use: usize,
    /// Creates under way.
    creating: usize,
    /// Callers in the queue.
    waiting: usize,
    /// Resources, or creates, whose hook is past its timeout.
    stuck: usize,
    /// Whether the breaker is open.
    breaker_open: bool,
    /// The current `min_size`.
    min_size: usize,
    /// The current `max_size`.
    max_size: usize,
    /// The most that stay idle: `max_idle`, or `max_size` if that is less.
    max_idle: usize,
    /// Loans made.
    acquired: u64,
    /// Callers that had to queue, however their wait ended.
    waited: u64,
    /// The sum of finished waits.
    wait_time: Duration,
    /// Callers whose deadline passed.
    timeouts: u64,
    /// Creates that succeeded.
    created: u64,
    /// The time that those took.
    create_time: Duration,
    /// Creates that failed or timed out, and resources rejected before their first loan.
    create_failures: u64,
    /// Destroys finished.
    destroyed: u64,
    /// Loans reported as leaks.
    leaks: u64,
    /// Whether waiters were giving up in the last 5 s, so that the newest were served first.
    overloaded: bool,
    /// Loans that went to the newest waiter for that reason.
    served_out_of_turn: u64,
}

/// Reorders one item for each of [`STATS`] as the fields of C's struct are ordered. That struct had
/// its first 18 fields before it had `max_idle`, which therefore follows them.
#[inline]
pub fn in_c_order<T>(items: &mut [T]) {
    const MAX_IDLE: usize = 9;
    // Unlike `rotate_left`, this loop compiles to a few moves.
    for place in MAX_IDLE..18 {
        items.swap(place, place + 1);
    }
}

/// What a resource is doing.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum ResourceState {
    Creating,
    Idle,
    InUse,
    Validating,
    Resetting,
    Destroying,
    /// One of its hooks is past its timeout.
    Stuck,
}

impl ResourceState {
    /// A stable name in snake case.
    pub fn name(self) -> &'static str {
        match self {
            Self::Creating => "creating",
            Self::Idle => "idle",
            Self::InUse => "in_use",
            Self::Validating => "validating",
            Self::Resetting => "resetting",
            Self::Destroying => "destroying",
            Self::Stuck => "stuck",
        }
    }
}

/// A loan, as seen from outside.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Holder {
    /// How long ago the loan began.
    pub held_for: Duration,
    /// Where it was borrowed, as `file:line`, if that was recorded.
    pub site: Option<String>,
}

impl fmt::Display for Holder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", Roughly(self.held_for))?;
        self.site.iter().try_for_each(|site| write!(f, ", from {site}"))
    }
}

/// One row of a snapshot.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct ResourceInfo {
    /// Counts up from 1 as creates begin. Events name resources by it.
    pub id: u64,
    /// What it is doing.
    pub state: ResourceState,
    /// The time since it was made, or since its create began.
    pub age: Duration,
    /// The time since it was last lent or returned; `None` before its first loan.
    pub last_use: Option<Duration>,
    /// Loans so far, the current one included.
    pub uses: u64,
    /// Who has it.
    pub holder: Option<Holder>,
}

/// What was left when `close` returned.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct CloseReport {
    /// Resources still lent, or still in a hook. Each is destroyed when that ends.
    pub outstanding: usize,
    /// One row for each of them.
    pub resources: Vec<ResourceInfo>,
}
