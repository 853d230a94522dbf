//! The state of one JavaScript environment. A static would be shared between worker threads.

use crate::pool::{Pool, Stage, WaiterId};
use crate::registers::{Effect, Register, Registers};
use millpond::engine::{Effects, Outcome, Site, Ticket};
use millpond::{Error, Hook};
use napi::Env;
use slab::Slab;
use std::cell::RefCell;
use std::ffi::CString;
use std::rc::Rc;

pub type SharedHost = Rc<RefCell<Host>>;

pub struct Host {
    pub registers: Registers,
    pub pools: Slab<Pool>,
    /// Of the last operation. TypeScript takes them before it starts another.
    pub effects: Effects<WaiterId>,
    pub failure: Option<Error>,
    /// Each waiter's latest ticket, kept after its outcome so that it can resume.
    tickets: Vec<Option<Ticket>>,
    /// After `pools`, so that it is dropped after them.
    sites: Vec<CString>,
}

impl Host {
    pub fn new(registers: Registers) -> Self {
        Self {
            registers,
            pools: Slab::new(),
            effects: Effects::new(),
            failure: None,
            tickets: Vec::new(),
            sites: Vec::new(),
        }
    }

    pub fn with<T>(env: &Env, call: impl FnOnce(&mut Self) -> T) -> napi::Result<T> {
        let host = env.get_instance_data::<SharedHost>()?;
        let host = host.ok_or_else(|| napi::Error::from_reason("the addon is not attached"))?;
        Ok(call(&mut host.borrow_mut()))
    }

    /// Returns the site's number. 0 is left for an unknown site.
    pub fn add_site(&mut self, site: CString) -> usize {
        self.sites.push(site);
        self.sites.len()
    }

    #[inline]
    pub fn site(&self, number: usize) -> Site {
        self.sites.get(number.wrapping_sub(1)).map_or(Site::UNKNOWN, |site| {
            // SAFETY: sites are never changed or removed, and outlive this host's pools.
            unsafe { Site::from_raw(site.as_ptr(), 0) }
        })
    }

    #[inline]
    pub fn ticket(&self, waiter: usize) -> Option<Ticket> {
        self.tickets.get(waiter).copied().flatten()
    }

    #[inline]
    pub fn keep_ticket(&mut self, waiter: usize, ticket: Ticket) {
        if self.tickets.len() <= waiter {
            self.tickets.resize(waiter + 1, None);
        }
        self.tickets[waiter] = Some(ticket);
    }

    /// Tells TypeScript what the last operation left to be done.
    #[inline(always)]
    pub fn announce_effects(&mut self) {
        let effect = match (self.effects.wakes.as_slice(), self.effects.has_more_than_wakes()) {
            ([], false) => Effect::None,
            (&[(waiter, Outcome::Lent(loan))], false) => {
                // A loan needs no drop, and `clear` would not know that.
                std::mem::forget(self.effects.wakes.pop());
                let slot = self.pools[self.registers.get(Register::Pool)].lend(loan);
                self.registers.set(Register::EffectSlot, slot as i32);
                self.registers.set(Register::EffectWaiter, waiter as i32);
                Effect::Lend
            }
            _ => self.announce_chores(),
        };
        self.registers.set(Register::Effect, effect as i32);
    }

    #[inline(never)]
    fn announce_chores(&mut self) -> Effect {
        let effects = &mut self.effects;
        let Some(job) = effects.jobs.pop() else { return Effect::Other };
        let is_alone = !effects.has_more_than_wakes() && effects.wakes.is_empty();
        let effect = match job.hook() {
            Hook::Validate if is_alone => Effect::Validate,
            Hook::Reset if is_alone => Effect::FinishReset,
            _ => {
                effects.jobs.push(job);
                return Effect::Other;
            }
        };
        let pool = &mut self.pools[self.registers.get(Register::Pool)];
        self.registers.set(Register::EffectSlot, pool.keep(job.slot(), Stage::Running(job)) as i32);
        effect
    }
}
