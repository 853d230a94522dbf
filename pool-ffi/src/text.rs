//! Text on its way to and from C.

use std::borrow::Cow;
use std::ffi::{CStr, CString, c_char};
use std::mem::MaybeUninit;

/// # Safety
/// `text` is null, or a C string that outlives the result.
pub(crate) unsafe fn borrow<'a>(text: *const c_char) -> Option<&'a CStr> {
    // SAFETY: as the caller promises.
    (!text.is_null()).then(|| unsafe { CStr::from_ptr(text) })
}

/// Reads a C string. Null gives an empty string, and bytes that are not UTF-8 are replaced.
///
/// # Safety
/// As for [`borrow`].
pub(crate) unsafe fn read<'a>(text: *const c_char) -> Cow<'a, str> {
    // SAFETY: as the caller promises.
    unsafe { borrow(text) }.unwrap_or_default().to_string_lossy()
}

/// A C string that the library owns and C may read, or null.
pub(crate) struct CText(Option<CString>);

impl CText {
    pub fn new<'a>(text: impl Into<Option<&'a str>>) -> Self {
        Self(text.into().and_then(|text| CString::new(text).ok()))
    }

    pub fn as_ptr(&self) -> *const c_char {
        self.0.as_deref().map_or(std::ptr::null(), CStr::as_ptr)
    }
}

/// Writes `text` as a C string. What does not fit is cut between characters, and marked.
pub(crate) fn fill<const N: usize>(buffer: &mut MaybeUninit<[c_char; N]>, text: &str) {
    let mark = if text.len() < N { "\0" } else { "...\0" };
    let kept = &text[..text.floor_char_boundary(N - mark.len())];
    let buffer = buffer.as_mut_ptr().cast::<u8>();
    // SAFETY: `kept` and `mark` together are at most `N` bytes.
    unsafe {
        buffer.copy_from_nonoverlapping(kept.as_ptr(), kept.len());
        buffer.add(kept.len()).copy_from_nonoverlapping(mark.as_ptr(), mark.len());
    }
}
