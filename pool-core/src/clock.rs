//! Time as plain numbers, from a clock that tests can replace.

use crate::platform;
use std::ops::{Add, Sub};
use std::time::Duration;

/// A moment on a [`Clock`], in nanoseconds.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Tick(pub u64);

impl Tick {
    /// Later than every other moment.
    pub const NEVER: Self = Self(u64::MAX);

    /// How long from `now` until this moment; `None` if it never comes.
    pub fn after(self, now: Tick) -> Option<Duration> {
        (self != Self::NEVER).then(|| (self - now).into())
    }
}

/// A duration that saturates, so that "never" needs no special case.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Span(pub u64);

impl Span {
    pub const ZERO: Self = Self(0);
    pub const FOREVER: Self = Self(u64::MAX);

    pub const fn millis(millis: u64) -> Self {
        Self(millis * 1_000_000)
    }

    pub const fn secs(secs: u64) -> Self {
        Self::millis(secs * 1000)
    }
}

impl From<Option<Duration>> for Span {
    #[inline]
    fn from(duration: Option<Duration>) -> Self {
        duration.and_then(|it| it.as_nanos().try_into().ok()).map_or(Self::FOREVER, Self)
    }
}

impl From<Span> for Duration {
    #[inline]
    fn from(span: Span) -> Self {
        Self::from_nanos(span.0)
    }
}

impl Add<Span> for Tick {
    type Output = Tick;
    #[inline]
    fn add(self, span: Span) -> Tick {
        Tick(self.0.saturating_add(span.0))
    }
}

impl Sub for Tick {
    type Output = Span;
    #[inline]
    fn sub(self, earlier: Tick) -> Span {
        Span(self.0.saturating_sub(earlier.0))
    }
}

/// How long one call may wait.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Timeout {
    /// `acquire_timeout`; for `close`, 30 seconds.
    #[default]
    Default,
    /// No limit.
    Never,
    /// This long.
    After(Duration),
}

impl Timeout {
    #[inline]
    pub(crate) fn or(self, default: Span) -> Span {
        match self {
            Self::Default => default,
            Self::Never => Span::FOREVER,
            Self::After(duration) => Some(duration).into(),
        }
    }
}

impl From<Duration> for Timeout {
    fn from(duration: Duration) -> Self {
        Self::After(duration)
    }
}

impl From<Option<Duration>> for Timeout {
    fn from(duration: Option<Duration>) -> Self {
        duration.map_or(Self::Never, Self::After)
    }
}

/// Where the engine gets the time.
pub trait Clock {
    /// Monotonic time, for deadlines.
    fn now(&self) -> Tick;

    /// The same clock read cheaply, for ages. It is behind by at most [`lag`](Self::lag).
    fn coarse(&self) -> Tick {
        self.now()
    }

    /// How far [`coarse`](Self::coarse) may be behind.
    fn lag(&self) -> Duration {
        Duration::ZERO
    }

    /// Calendar time. Only its jumps against the other clocks matter: they reveal a suspend.
    fn wall(&self) -> Tick {
        self.coarse()
    }
}

/// The operating system's clocks.
#[derive(Clone, Copy, Debug, Default)]
pub struct SystemClock;

impl Clock for SystemClock {
    #[inline]
    fn now(&self) -> Tick {
        Tick(platform::precise_now())
    }

    #[inline]
    fn coarse(&self) -> Tick {
        Tick(platform::coarse_now())
    }

    fn lag(&self) -> Duration {
        Duration::from_nanos(platform::coarse_lag())
    }

    #[inline]
    fn wall(&self) -> Tick {
        Tick(platform::wall_now())
    }
}
