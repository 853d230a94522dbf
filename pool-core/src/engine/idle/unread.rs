//! Resources whose reset has been sent, and whose reply is still to be read.
//!
//! The next borrower reads the reply, so the usual return needs no thread or task of its own. A job
//! reads it instead if it is late, or if nobody comes.

use crate::clock::{Span, Tick};
use crate::engine::inventory::{Inventory, State};
use crate::engine::slots::SlotId;
use crate::engine::step::Step;
use crate::options::IdleOrder;
use std::collections::VecDeque;

/// A failed reset may have left locks held, so no reply stays unread for longer than this.
const UNREAD_AT_MOST: Span = Span::millis(250);

/// The newest is last.
#[derive(Default)]
pub struct UnreadReplies(VecDeque<SlotId>);

impl UnreadReplies {
    #[inline]
    pub fn len(&self) -> usize {
        self.0.len()
    }

    /// Keeps a resource whose reset has just been sent, unless its next borrower could not use it.
    pub fn add<W>(&mut self, id: SlotId, inventory: &mut Inventory, step: &mut Step<'_, W>) {
        if let Some(reason) = inventory.reason_to_retire(id, step.latest()) {
            inventory.retire(id, reason, step);
        } else if inventory.needs_validation(id, step) {
            inventory.start_finishing_reset(id, step);
        } else {
            inventory.resources.note_reset_sent(id);
            self.0.push_back(id);
            step.timer.tick_by(inventory.resources[id].used_at + UNREAD_AT_MOST);
        }
    }

    /// Takes a resource that is fit to lend once its reply has been read.
    ///
    /// Each borrower that is at work has just sent one reset, whose reply cannot have come yet. Of the
    /// others this takes the newest, so that the surplus ages out. If there are no others, it takes the
    /// oldest when `even_if_early` allows.
    pub fn take<W>(
        &mut self,
        even_if_early: bool,
        inventory: &mut Inventory,
        step: &mut Step<'_, W>,
    ) -> Option<SlotId> {
        loop {
            let at_work = inventory.resources.count(State::Lent) + 1;
            let is_recent_first = inventory.config().options.idle_order == IdleOrder::Recent;
            let answered = self.len().checked_sub(at_work + 1).filter(|_| is_recent_first);
            let id = self.0.remove(answered.or(even_if_early.then_some(0))?)?;
            if inventory.retire_if_stale(id, step) {
                continue;
            }
            if !inventory.needs_validation(id, step) {
                return Some(id);
            }
            inventory.start_finishing_reset(id, step);
        }
    }

    /// Has jobs read the replies that nobody has come for, and returns when it must next do so.
    pub fn read_old<W>(&mut self, inventory: &mut Inventory, step: &mut Step<'_, W>) -> Tick {
        while let Some(&id) = self.0.front() {
            let due = inventory.resources[id].used_at + UNREAD_AT_MOST;
            if due > step.now() {
                return due;
            }
            self.0.pop_front();
            inventory.start_finishing_reset(id, step);
        }
        Tick::NEVER
    }

    /// Retires the resources that must go anyway, without waiting for their replies.
    pub fn sweep<W>(&mut self, inventory: &mut Inventory, step: &mut Step<'_, W>) {
        self.0.retain(|&id| {
            let reason = inventory.reason_to_retire(id, step.now());
            reason.map(|reason| inventory.retire(id, reason, step)).is_none()
        });
    }
}
