//! The state of one JavaScript environment. A static would be shared between worker threads.

use crate::pool::{ConversationId, Pool};
use crate::records::{CloseReport, EventRecord, Failure};
use crate::registers::Registers;
use millpond::engine::{Conversation, Site};
use napi::{Env, Error, Result};
use slab::Slab;
use std::cell::RefCell;
use std::ffi::CString;
use std::rc::Rc;

pub struct Host {
    pub pools: Slab<Pool>,
    pub shared: Shared,
}

/// What the pools have in common. It is dropped after them.
pub struct Shared {
    pub registers: Registers,
    /// The calls that are under way. One can move from a pool to the pool that replaces it.
    pub conversations: Vec<Conversation>,
    /// The places of those that are over. A `Slab` would copy each one in and out, which slows a busy pool.
    pub vacant: Vec<ConversationId>,
    // The parts of the last answer that are not numbers.
    pub failure: Option<Failure>,
    pub report: Option<CloseReport>,
    pub event: Option<EventRecord>,
    sites: Vec<CString>,
}

impl Host {
    /// Returns the host's address, which is good until the environment ends.
    pub fn install(env: &Env, registers: Registers) -> Result<*const RefCell<Self>> {
        let (conversations, vacant, sites, failure, report, event) = Default::default();
        let shared = Shared { registers, conversations, vacant, failure, report, event, sites };
        let host = Rc::new(RefCell::new(Self { pools: Slab::new(), shared }));
        let address = Rc::as_ptr(&host);
        env.set_instance_data(host, (), drop).map(|()| address)
    }

    pub fn with<T>(env: &Env, call: impl FnOnce(&mut Self) -> T) -> Result<T> {
        let host = env.get_instance_data::<Rc<RefCell<Self>>>()?;
        let host = host.ok_or_else(|| Error::from_reason("the addon is not attached"))?;
        Ok(call(&mut host.borrow_mut()))
    }
}

impl Shared {
    /// Returns the site's number. 0 is left for an unknown site.
    pub fn add_site(&mut self, site: CString) -> usize {
        self.sites.push(site);
        self.sites.len()
    }

    pub fn site(&self, number: usize) -> Site {
        self.sites.get(number.wrapping_sub(1)).map_or(Site::UNKNOWN, |site| {
            // SAFETY: sites are never changed or removed, and outlive this host's pools.
            unsafe { Site::from_raw(site.as_ptr(), 0) }
        })
    }
}
