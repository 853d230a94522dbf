//! The caller's own pointers, which the library keeps and passes back but never reads.

use std::ffi::c_void;

/// Frees `pointer`, on any thread.
pub type millpond_free_fn = Option<unsafe extern "C-unwind" fn(pointer: *mut c_void)>;

/// A pointer of the caller's, which the header lets any thread use.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct UserPointer(pub *mut c_void);

// SAFETY: it is never read, only passed back to callbacks, which the header says run on any thread.
unsafe impl Send for UserPointer {}
// SAFETY: as above.
unsafe impl Sync for UserPointer {}

/// A pointer that C has handed over. Dropping this calls `free` on it.
#[derive(Debug)]
pub(crate) struct OwnedPointer {
    pub pointer: UserPointer,
    pub free: millpond_free_fn,
}

impl Drop for OwnedPointer {
    fn drop(&mut self) {
        // This is `C` and not `C-unwind`, so that a throw aborts here instead of skipping the pool's work.
        extern "C" fn release(owned: &OwnedPointer) {
            if let Some(free) = owned.free {
                // SAFETY: the header's contract; an `OwnedPointer` is dropped once.
                unsafe { free(owned.pointer.0) };
            }
        }
        release(self);
    }
}
