//! What a pool reports about itself.

use crate::text::Roughly;
use std::fmt;
use std::time::Duration;

/// Counts at one moment, and totals since the pool was made (or since the fork, in a child).
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Stats {
    /// Resources that exist: idle, in use, or being validated or destroyed. Stuck ones are apart.
    pub size: usize,
    /// Resources waiting for a borrower.
    pub idle: usize,
    /// Resources lent, or being reset.
    pub in_use: usize,
    /// Creates under way.
    pub creating: usize,
    /// Callers in the queue.
    pub waiting: usize,
    /// Resources, or creates, whose hook is past its timeout.
    pub stuck: usize,
    /// Whether the breaker is open.
    pub breaker_open: bool,
    /// The current `min_size`.
    pub min_size: usize,
    /// The current `max_size`.
    pub max_size: usize,
    /// The most that stay idle: `max_idle`, or `max_size` if that is less.
    pub max_idle: usize,
    /// Loans made.
    pub acquired: u64,
    /// Callers that had to queue, however their wait ended.
    pub waited: u64,
    /// The sum of finished waits.
    pub wait_time: Duration,
    /// Callers whose deadline passed.
    pub timeouts: u64,
    /// Creates that succeeded.
    pub created: u64,
    /// The time that those took.
    pub create_time: Duration,
    /// Creates that failed or timed out, and resources rejected before their first loan.
    pub create_failures: u64,
    /// Destroys finished.
    pub destroyed: u64,
    /// Loans reported as leaks.
    pub leaks: u64,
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
