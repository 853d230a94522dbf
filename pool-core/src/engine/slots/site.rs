//! A borrow site, in a form that costs two stores to record.

use crate::text::Plain;
use std::ffi::{CStr, c_char};
use std::panic::Location;

/// Where a resource was borrowed.
#[derive(Clone, Copy, Debug)]
pub struct Site {
    pub(super) file: *const c_char,
    pub(super) line: u32,
}

// SAFETY: `file` is null or points to text that never changes.
unsafe impl Send for Site {}
// SAFETY: as above.
unsafe impl Sync for Site {}

impl Site {
    /// Not recorded.
    pub const UNKNOWN: Self = Self { file: std::ptr::null(), line: 0 };

    /// A line of a file. With line 0, `file` is the whole description.
    #[inline]
    pub const fn new(file: &'static CStr, line: u32) -> Self {
        Self { file: file.as_ptr(), line }
    }

    /// The nearest caller that is not `#[track_caller]`.
    #[inline]
    #[track_caller]
    pub fn caller() -> Self {
        let location = Location::caller();
        Self::new(location.file_as_c_str(), location.line())
    }

    /// As [`new`](Self::new), without measuring the string.
    ///
    /// # Safety
    /// `file` is null, or a C string that stays unchanged for as long as any pool that is given this
    /// site exists.
    #[inline]
    pub const unsafe fn from_raw(file: *const c_char, line: u32) -> Self {
        Self { file, line }
    }

    pub(in crate::engine) fn describe(self) -> Option<String> {
        // SAFETY: every constructor promises a C string that outlives the pool which is asking.
        let file = (!self.file.is_null()).then(|| unsafe { CStr::from_ptr(self.file) })?;
        let file = Plain(&file.to_string_lossy()).to_string();
        Some(if self.line == 0 { file } else { format!("{file}:{}", self.line) })
    }
}
