//! What one connection finds out on behalf of the others in its pool.

use crate::Error;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering::Relaxed};

/// For how many resets prepared statements are dropped, once one may have gone stale. Tenants with
/// their own search paths keep renewing this, and a migration is soon forgotten.
const WARY_RESETS: u32 = 1000;

/// Shared by the sessions of one pool.
#[derive(Clone, Debug, Default)]
pub struct Siblings(Arc<Shared>);

#[derive(Debug, Default)]
struct Shared {
    /// Counts up each time that the server is found to have turned read-only.
    demotions: AtomicU32,
    has_had_writable: AtomicBool,
    wary_resets: AtomicU32,
}

/// One session's place among its siblings.
pub(crate) struct Sibling {
    shared: Arc<Shared>,
    demotions_at_birth: u32,
    was_born_writable: bool,
    /// A statement of this loan was refused as a write. The borrower may have asked for that.
    pub saw_read_only_error: bool,
}

impl Sibling {
    pub fn new(Siblings(shared): Siblings) -> Self {
        let demotions_at_birth = shared.demotions.load(Relaxed);
        Self { shared, demotions_at_birth, was_born_writable: false, saw_read_only_error: false }
    }

    pub fn note_birth(&mut self, is_writable: bool) {
        self.was_born_writable = is_writable;
        self.shared.has_had_writable.fetch_or(is_writable, Relaxed);
    }

    /// A pool that has never been able to write is one of replicas, or was asked to be read-only.
    pub fn note_read_only_error(&mut self) {
        self.saw_read_only_error = self.shared.has_had_writable.load(Relaxed);
    }

    /// Judges a read-only error by what the session says once its borrower's settings are gone.
    pub fn judge(&mut self, is_writable: bool) -> Result<(), Error> {
        if !std::mem::take(&mut self.saw_read_only_error) || is_writable {
            return Ok(());
        }
        // One that was born read-only reached the old primary again, which says nothing of the others.
        if self.was_born_writable {
            self.shared.demotions.fetch_max(self.demotions_at_birth + 1, Relaxed);
        }
        Err(Error::Unfit("the server has turned read-only"))
    }

    pub fn is_retired(&self) -> bool {
        self.shared.demotions.load(Relaxed) != self.demotions_at_birth
    }

    pub fn distrust_statements(&self) {
        self.shared.wary_resets.store(WARY_RESETS, Relaxed);
    }

    /// Whether this reset must drop the driver's prepared statements.
    pub fn take_wary_reset(&self) -> bool {
        self.shared.wary_resets.fetch_update(Relaxed, Relaxed, |left| left.checked_sub(1)).is_ok()
    }
}
