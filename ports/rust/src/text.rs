//! NUL-terminated strings, with no allocator.

use crate::sys::c_char;

/// A static, NUL-terminated name. [`name!`](crate::name) creates one.
#[derive(Clone, Copy, Debug)]
pub struct Name(&'static str);

impl Name {
    /// Wraps a `text` that already ends in `\0`, and panics if it does not.
    pub const fn from_terminated(text: &'static str) -> Name {
        assert!(matches!(text.as_bytes(), [.., 0]), "a name must end in \\0");
        Name(text)
    }

    pub(crate) const fn as_raw(self) -> *const c_char {
        self.0.as_ptr()
    }
}

/// Makes a [`Name`] of a string literal.
#[macro_export]
macro_rules! name {
    ($text:expr) => {
        $crate::Name::from_terminated(concat!($text, "\0"))
    };
}

/// Calls `callback` with a NUL-terminated copy of `text`, truncated to its end as kprof does.
#[cfg(any(feature = "names", feature = "files"))]
pub(crate) fn with_c_string<T>(text: &str, callback: impl FnOnce(*const c_char) -> T) -> T {
    const MAX_LENGTH: usize = crate::sys::KPROF_NAME_MAX;
    let mut copy = [0; MAX_LENGTH + 1];
    let mut start = text.len().saturating_sub(MAX_LENGTH);

    while !text.is_char_boundary(start) {
        start += 1;
    }
    for (to, from) in copy.iter_mut().zip(text.bytes().skip(start)) {
        *to = if from == 0 { b'?' } else { from }; // a NUL would truncate it
    }
    callback(copy.as_ptr())
}
