//! How many resources may exist, and the permits of those that do.

use crate::options::Limits;

/// Room for one resource. It is taken before `create` starts and given back when the resource's last
/// hook has ended, so a stuck hook keeps its permit. Loans never touch it.
#[must_use = "a permit that is not given back shrinks the pool for ever"]
pub struct Permit(());

/// A resource whose hook is stuck does not count against `max_size`, but against `max_stuck` beyond
/// it. So the methods that judge room are told how many are `stuck`.
pub struct Capacity {
    limits: Limits,
    taken: usize,
}

impl Capacity {
    pub fn new(limits: Limits) -> Self {
        Self { limits, taken: 0 }
    }

    #[inline]
    pub fn limits(&self) -> &Limits {
        &self.limits
    }

    /// Permits beyond the new limits stay valid until they are given back.
    pub fn resize(&mut self, limits: Limits) {
        self.limits = limits;
    }

    #[inline]
    pub fn is_under_max_size(&self, stuck: usize) -> bool {
        self.taken - stuck < self.limits.max_size
    }

    #[inline]
    pub fn has_room(&self, stuck: usize) -> bool {
        self.is_under_max_size(stuck)
            && self.taken < self.limits.max_size.saturating_add(self.limits.max_stuck)
    }

    pub fn take(&mut self, stuck: usize) -> Option<Permit> {
        self.has_room(stuck).then(|| {
            self.taken += 1;
            Permit(())
        })
    }

    pub fn give_back(&mut self, _: Permit) {
        self.taken -= 1;
    }
}
