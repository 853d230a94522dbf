//! The process-wide store of slots. It grows to the most resources that ever exist at once.

pub(in crate::engine) use store::{recycle, take};

#[cfg(not(millpond_loom))]
mod store {
    use crate::engine::slots::slot::Slot;
    use crate::per_process::PerProcess;
    use once_cell::race::OnceBox;
    use std::sync::{Mutex, MutexGuard, PoisonError};

    const SLOTS_PER_BLOCK: usize = 64;

    fn free() -> MutexGuard<'static, Vec<&'static Slot>> {
        static FREE: OnceBox<PerProcess<Mutex<Vec<&'static Slot>>>> = OnceBox::new();
        let free = FREE.get_or_init(|| Box::new(PerProcess::new(Mutex::default())));
        free.get(Mutex::default).lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn take() -> &'static Slot {
        let mut free = free();
        if free.is_empty() {
            let block: &[Slot] =
                Vec::from_iter((0..SLOTS_PER_BLOCK).map(|_| Slot::default())).leak();
            // Processors fetch cache lines in pairs, so neighbours are handed out far apart.
            free.extend(block.iter().step_by(2).chain(block.iter().skip(1).step_by(2)));
        }
        free.pop().expect("just refilled")
    }

    pub fn recycle(slot: &'static Slot) {
        free().push(slot);
    }
}

/// Loom's atomics do not outlive one run of a model, so there nothing is reused.
#[cfg(millpond_loom)]
mod store {
    use crate::engine::slots::slot::Slot;

    pub fn take() -> &'static Slot {
        Box::leak(Box::default())
    }

    pub fn recycle(_: &'static Slot) {}
}
