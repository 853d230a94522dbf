//! Who is asking for a loan.

use super::site::Site;

/// Who is borrowing, for fairness and for diagnosis.
#[derive(Clone, Copy, Debug)]
pub struct Borrower {
    pub(in crate::engine) site: Site,
    pub(in crate::engine) id: u32,
    pub(in crate::engine) is_thread: bool,
}

impl Borrower {
    pub(in crate::engine) const ANONYMOUS: u32 = 0;
    /// Stands for the calling thread until the slot layer, which knows its number, replaces it.
    pub(in crate::engine) const THIS_THREAD: u32 = u32::MAX;

    /// The calling thread. It may briefly overtake other threads, and be overtaken by them.
    #[inline]
    pub fn thread(site: Site) -> Self {
        Self { site, id: Self::THIS_THREAD, is_thread: true }
    }

    /// An async caller, which neither overtakes nor is handed a nudge.
    #[inline]
    pub fn task(site: Site) -> Self {
        Self { site, id: Self::ANONYMOUS, is_thread: false }
    }

    /// Names the task or greenlet, so that a timeout can say that the caller itself is a holder.
    #[inline]
    #[must_use]
    pub fn known_as(self, identity: u64) -> Self {
        // Hashed to fit the slot. The top bit keeps these apart from thread numbers.
        let hash = (identity.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 34) as u32;
        Self { id: hash | 1 << 31, ..self }
    }
}
