//! Errors, with kprof's error messages.

use crate::sys::*;
use core::fmt::{self, Write};

/// The error category: `enum kprof_status`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ErrorKind {
    /// A command or an argument is invalid.
    Invalid,
    /// kprof or the kernel is out of memory.
    NoMemory,
    /// The resource is in use by a session or another owner.
    Busy,
    /// The name does not exist.
    NotFound,
    /// Permission denied.
    Denied,
    /// This build or this CPU does not support the operation.
    Unsupported,
    /// The kernel interrupted a blocking read.
    Interrupted,
    /// No data is available yet.
    Again,
}

/// An error. It displays as a one-line message.
#[derive(Clone)]
pub struct Error {
    kind: ErrorKind,
    text: [u8; 256],
}

impl Error {
    /// The error category.
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }

    pub(crate) fn new(kind: ErrorKind, message: &str) -> Error {
        let mut text = [0; 256];
        text[..message.len()].copy_from_slice(message.as_bytes());
        Error { kind, text }
    }
}

impl fmt::Display for Error {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let mut rest = self.text.split(|&byte| byte == 0).next().unwrap_or(&[]);

        // kprof may have truncated a quoted token inside a UTF-8 sequence.
        while let Err(utf8_error) = core::str::from_utf8(rest) {
            let (valid, invalid) = rest.split_at(utf8_error.valid_up_to());
            out.write_str(core::str::from_utf8(valid).unwrap_or_default())?;
            out.write_char(char::REPLACEMENT_CHARACTER)?;
            rest = &invalid[utf8_error.error_len().unwrap_or(invalid.len())..];
        }
        out.write_str(core::str::from_utf8(rest).unwrap_or_default())
    }
}

impl fmt::Debug for Error {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "{:?}: {}", self.kind, self)
    }
}

/// Runs `call`, which takes a `struct kprof_error` and returns a negative status on failure.
pub(crate) fn call_with_error(
    call: impl FnOnce(*mut kprof_error) -> isize,
) -> Result<usize, Error> {
    let mut error = kprof_error { text: [0; 256] };
    let result = call(&mut error);

    usize::try_from(result).map_err(|_| Error {
        kind: match result as c_int {
            KPROF_NO_MEMORY => ErrorKind::NoMemory,
            KPROF_BUSY => ErrorKind::Busy,
            KPROF_NOT_FOUND => ErrorKind::NotFound,
            KPROF_DENIED => ErrorKind::Denied,
            KPROF_UNSUPPORTED => ErrorKind::Unsupported,
            KPROF_INTERRUPTED => ErrorKind::Interrupted,
            KPROF_AGAIN => ErrorKind::Again,
            _ => ErrorKind::Invalid,
        },
        text: error.text,
    })
}
