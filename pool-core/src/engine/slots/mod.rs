//! The fast path: one cache line for each resource, which changes hands in one atomic step.
//!
//! `slot` has the atomic steps and their orderings, `hints` finds a free slot for a thread, and `loan` is
//! what a borrower holds.
//!
//! Slots are recycled but never freed, and a generation never restarts, so a stale [`Loan`] or hint
//! always points at a valid slot that refuses it.

pub(super) mod arena;
mod borrower;
mod hints;
mod loan;
mod site;
mod slot;

pub use borrower::Borrower;
pub(super) use hints::{BACKUPS, identify, remember, suggest};
pub(crate) use loan::claim;
pub use loan::{Loan, Returning};
pub(super) use loan::{claim_backup, lend};
pub use site::Site;
pub(crate) use slot::PoolId;
pub use slot::SlotId;
pub(super) use slot::{HotLimits, Phase, Slot, WARM};
