//! Whom to serve when the first waiter is about to give up, judged by those who were first before it.
//!
//! In a queue that grows without end, every loan goes to a caller with no time left to use it. So while
//! waiters are giving up, such a caller is passed over for one who can still be served in time.

use crate::clock::{Span, Tick};

/// So many must have given up, with loans made between them, before anyone is passed over. Fewer, or a
/// group that leaves at once, say nothing of the load.
const ENOUGH_SIGNS: u8 = 3;
/// What was learnt is believed for this many times the age at which callers gave up. A queue that grows
/// slowly takes that long to grow old again.
const MEMORY: u64 = 10;

/// How a caller gave up.
#[derive(Clone, Copy)]
pub enum Cause {
    /// The pool knew its deadline.
    Timeout,
    /// It kept a deadline of its own, which the pool can only learn from others like it.
    Cancellation,
}

/// Which waiter of the first one's priority is served.
pub enum Choice {
    First,
    Newest,
    /// The first that arrived after this moment.
    FirstAfter(Tick),
}

/// The age at which callers have lately been giving up in one way.
#[derive(Clone, Copy, Default)]
struct Patience {
    age: Span,
    believed_until: Tick,
    signs: u8,
    /// How many loans the queue had had at the last sign.
    served: u32,
}

impl Patience {
    fn learn(&mut self, age: Span, served: u32, now: Tick) {
        let signs = if now < self.believed_until { self.signs } else { 0 };
        // The most patient set the age. If they cannot be served in time, the others cannot either.
        if signs == 0 || with_margin(age) >= self.age {
            let signs = signs.saturating_add((signs == 0 || served != self.served).into());
            *self = Self { age, believed_until: now + memory_of(age), signs, served };
        }
    }

    fn known(&self, now: Tick) -> Option<Span> {
        (self.signs >= ENOUGH_SIGNS && now < self.believed_until).then_some(self.age)
    }
}

/// Timers fire late, so callers with one deadline give up at ages that differ a little.
pub fn with_margin(age: Span) -> Span {
    Span(age.0.saturating_add(age.0 / 8))
}

fn memory_of(age: Span) -> Span {
    Span(age.0.saturating_mul(MEMORY))
}

#[derive(Default)]
pub struct Overload {
    /// By [`Cause`].
    patience: [Patience; 2],
    /// Whether there is anything in `patience`, which saves a busy queue from reading the clock.
    has_signs: bool,
    served: u32,
    /// How long the waiter that was served last had waited.
    last_wait: Span,
    /// A moving average of how long loans last, and how many resources there were at the last return.
    usual_hold: Span,
    resources: usize,
    /// The longest that the queue has lately been, and until when that counts.
    longest: (usize, Tick),
}

impl Overload {
    /// The first in the queue has given up at this age.
    pub fn note_giving_up(&mut self, cause: Cause, age: Span, now: Tick) {
        self.patience[cause as usize].learn(age, self.served, now);
        self.has_signs = true;
    }

    /// A borrower that spent most of its time in the queue was served too late, as if it had given up
    /// there. In arrival order it waited about as long as whoever was served last.
    pub fn note_interruption(&mut self, held: Span, now: Tick) {
        if self.last_wait > held {
            self.note_giving_up(Cause::Cancellation, Span(self.last_wait.0 + held.0), now);
        }
    }

    #[inline]
    pub fn note_served(&mut self, waited: Span) {
        (self.served, self.last_wait) = (self.served.wrapping_add(1), waited);
    }

    #[inline]
    pub fn note_return(&mut self, Span(held): Span, resources: usize) {
        self.usual_hold = Span(self.usual_hold.0 - self.usual_hold.0 / 16 + held / 16);
        self.resources = resources;
    }

    /// The queue has emptied, so whoever comes next starts afresh.
    #[inline]
    pub fn forget(&mut self) {
        self.last_wait = Span::ZERO;
        if std::mem::take(&mut self.has_signs) {
            (self.patience, self.longest) = Default::default();
        }
    }

    #[inline]
    pub fn has_signs(&self) -> bool {
        self.has_signs
    }

    /// Chooses from a queue of this length, whose first waiter has this `age` and `timeout`.
    pub fn choose(&mut self, age: Span, timeout: Span, length: usize, now: Tick) -> Choice {
        // A queue that never empties would otherwise read the precise clock for ever after one sign.
        self.has_signs =
            now < self.longest.1 || self.patience.iter().any(|it| now < it.believed_until);
        // A waiter with a longer timeout than theirs, or that has outlasted them, keeps its place.
        let [timed_out_at, cancelled_at] = self.patience.map(|it| it.known(now));
        let limits = [
            timed_out_at.filter(|&it| timeout <= with_margin(it)).map(|_| timeout),
            cancelled_at.filter(|&it| age <= with_margin(it)),
        ];
        let Some(limit) = limits.into_iter().flatten().min() else { return Choice::First };
        let latest_start =
            (limit.0 - limit.0 / 8).saturating_sub(self.usual_hold.0.saturating_mul(2));
        if age.0 < latest_start {
            return Choice::First;
        }
        if length >= self.longest.0 || now >= self.longest.1 {
            self.longest = (length, now + memory_of(limit));
        }
        // Serving the newest starves the rest, which could keep itself going: workers that ask again at
        // once would time out for ever. So it ends when the queue that began it could be served in time.
        let time_for_all = self.usual_hold.0.saturating_mul(self.longest.0 as u64);
        if time_for_all / self.resources.max(1) as u64 >= latest_start {
            Choice::Newest
        } else {
            Choice::FirstAfter(Tick(now.0.saturating_sub(latest_start)))
        }
    }
}
