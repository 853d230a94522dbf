//! The slow path: the parts of a pool that are under its one mutex, and the steps that join them.
//!
//! Each part keeps its own state, and uses no part that is below it in this table.
//!
//! | Part | Knows |
//! |---|---|
//! | [`Timer`] | when the driver must next call `tick` |
//! | [`Queue`] | who is waiting, and who is next |
//! | [`Inventory`] | which resources exist, the room for more, and the hooks that are running |
//! | [`Idle`] | where resources wait between loans, and which is lent next |
//! | [`Reporter`], [`Holders`] | the words for events and errors |
//! | [`Supply`] | when to start a create, and whether creates are working |
//!
//! The files here take the driver's calls. A call changes what it must, and `settle` then does whatever
//! has become possible, so no call needs to know who is waiting for it.

// Each of these calls only into those above it.
mod diagnosis;

mod lending;

mod jobs;

mod new_loans;
mod returns;

mod ticks;

mod lifecycle;

mod settle;

use super::config::Config;
use super::holders::Holders;
use super::idle::Idle;
use super::inventory::Inventory;
use super::queue::Queue;
use super::reporter::Reporter;
use super::supply::Supply;
use super::timer::Timer;
use std::sync::Arc;

pub(super) struct Ledger<W> {
    timer: Timer,
    queue: Queue<W>,
    inventory: Inventory,
    idle: Idle,
    reporter: Reporter,
    holders: Holders,
    supply: Supply,
}

impl<W: Clone> Ledger<W> {
    pub fn new(config: &Arc<Config>) -> Self {
        Self {
            timer: Timer::new(),
            queue: Queue::new(),
            inventory: Inventory::new(config),
            idle: Idle::new(),
            reporter: Reporter::new(config),
            holders: Holders::default(),
            supply: Supply::new(config),
        }
    }

    #[inline]
    fn config(&self) -> &Config {
        self.inventory.config()
    }
}
