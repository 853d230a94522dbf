//! The running creates and validations that waiting callers expect a resource from.
//!
//! The pool starts a job for each caller beyond these. A job that may have hung is *written off*: it
//! runs on, but nobody expects anything of it, so another may start beside it.

use crate::clock::{Span, Tick};
use crate::engine::slots::SlotId;
use std::collections::BTreeSet;

/// No job is presumed hung sooner than this.
pub const LEAST_PATIENCE: Span = Span::secs(1);
/// A validation is one round trip, so one that takes this long has probably met a dead link, as when a
/// NAT has forgotten the connection. A caller with a timeout of a second can still be served by a create.
pub const SLOW_VALIDATION: Span = Span::millis(250);

#[derive(Default)]
pub struct Expected {
    /// These are ordered by when each began.
    creates: BTreeSet<(Tick, SlotId)>,
    validations: BTreeSet<(Tick, SlotId)>,
    /// A validation has failed, so those of the other suspects are likely to as well.
    are_validations_failing: bool,
    /// The one create that is being retried after a failure, until it has passed or failed.
    retry: Option<SlotId>,
    last_create_took: Span,
}

impl Expected {
    #[inline]
    pub fn creates(&self) -> usize {
        self.creates.len()
    }

    #[inline]
    pub fn validations(&self) -> usize {
        self.validations.len()
    }

    #[inline]
    pub fn total(&self) -> usize {
        self.creates() + self.validations()
    }

    /// How many of the jobs are likely to pass. While validations are failing or slow, only those of the
    /// new resources that are `on_trial` are.
    #[inline]
    pub fn likely_to_pass(&self, on_trial: usize, are_slow: bool) -> usize {
        let most = if self.are_validations_failing || are_slow { on_trial } else { usize::MAX };
        self.creates() + self.validations().min(most)
    }

    /// When the oldest validation began, and when it counts as slow: no sooner than a create would end.
    #[inline]
    pub(super) fn oldest_validation(&self) -> Option<(Tick, Tick)> {
        let &(began, _) = self.validations.first()?;
        Some((began, began + SLOW_VALIDATION.max(self.last_create_took)))
    }

    pub fn retry(&self) -> Option<SlotId> {
        self.retry
    }

    /// How long a job may run before it is presumed hung.
    pub fn patience(&self) -> Span {
        LEAST_PATIENCE.max(Span(self.last_create_took.0.saturating_mul(4)))
    }

    pub fn add_create(&mut self, id: SlotId, began: Tick) {
        self.creates.insert((began, id));
    }

    pub(super) fn add_validation(&mut self, id: SlotId, began: Tick) {
        self.validations.insert((began, id));
    }

    pub(super) fn remove(&mut self, id: SlotId, began: Tick) {
        self.creates.remove(&(began, id));
        self.validations.remove(&(began, id));
    }

    pub fn begin_retry(&mut self, id: SlotId) {
        self.retry = Some(id);
    }

    pub(super) fn end_retry(&mut self, id: SlotId) {
        self.retry.take_if(|retry| *retry == id);
    }

    pub(super) fn note_create_took(&mut self, took: Span) {
        self.last_create_took = took;
    }

    pub fn set_validations_failing(&mut self, are_failing: bool) {
        self.are_validations_failing = are_failing;
    }

    /// Writes off jobs until no more are expected than `callers` are waiting.
    pub fn write_off_beyond(&mut self, callers: usize) {
        self.write_off_while(|it, _| it.total() > callers);
    }

    /// As `write_off_beyond`, but only the jobs that are presumed hung. A new caller must not be left
    /// to wait for such a job, whose own caller was served by something else.
    pub fn write_off_hung_beyond(&mut self, callers: usize, now: Tick) {
        self.write_off_while(|it, began| it.total() > callers && now - began >= it.patience());
    }

    /// A create that began at `later` has succeeded. Older jobs have probably hung if they are far
    /// slower, or date from an outage.
    pub fn write_off_overtaken(&mut self, later: Tick, is_outage: bool, now: Tick) {
        self.write_off_while(|it, began| {
            began < later && (is_outage || now - began >= it.patience())
        });
    }

    /// Goes from the oldest job, which is the likeliest to have hung.
    fn write_off_while(&mut self, should: impl Fn(&Self, Tick) -> bool) {
        while let Some(&(began, id)) =
            self.creates.first().into_iter().chain(self.validations.first()).min()
            && should(self, began)
        {
            self.remove(id, began);
            self.end_retry(id);
        }
    }
}
