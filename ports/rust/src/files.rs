//! The files of /prof, for a kernel's file system to expose or for the kernel itself to use.

use crate::error::{call_with_error, Error};
use crate::sys::*;
use crate::text::with_c_string;
use crate::Profiler;

/// The access mode of an open file.
#[derive(Clone, Copy, Debug)]
#[repr(u32)]
pub enum Access {
    /// Read-only.
    Read = KPROF_READ,
    /// Write-only.
    Write = KPROF_WRITE,
    /// Read and write.
    ReadWrite = KPROF_READ | KPROF_WRITE,
}

/// An open file, with its own position. Every call takes kprof's lock, and so does dropping it.
#[derive(Debug)]
pub struct File(*mut kprof_file);

// A file accepts one call at a time, from any thread.
unsafe impl Send for File {}

impl Profiler {
    /// Opens a file such as `kpstat`. With `privileged`, the owner's permissions apply.
    pub fn open(self, name: &str, access: Access, privileged: bool) -> Result<File, Error> {
        let access = access as c_unsigned | if privileged { KPROF_PRIVILEGED } else { 0 };
        let mut file = core::ptr::null_mut();

        with_c_string(name, |name| {
            call_with_error(|error| unsafe {
                kprof_file_open(&mut file, name, access, error) as isize
            })
        })?;
        Ok(File(file))
    }
}

impl File {
    /// Returns the number of bytes read, or 0 at end of file. Only kppipe blocks.
    pub fn read(&mut self, buffer: &mut [u8]) -> Result<usize, Error> {
        let (to, size) = (buffer.as_mut_ptr().cast(), buffer.len());
        call_with_error(|error| unsafe { kprof_file_read(self.0, to, size, error) })
    }

    /// Writes complete commands, which are applied atomically.
    pub fn write(&mut self, commands: impl AsRef<[u8]>) -> Result<(), Error> {
        let commands = commands.as_ref();
        let (from, size) = (commands.as_ptr().cast(), commands.len());
        call_with_error(|error| unsafe { kprof_file_write(self.0, from, size, error) }).map(drop)
    }
}

impl Drop for File {
    fn drop(&mut self) {
        unsafe { kprof_file_close(self.0) }
    }
}
