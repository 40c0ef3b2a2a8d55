//! Sideband records for processes, threads and mappings. These may be called in any context, and do
//! nothing between sessions. A name is truncated to its last 160 bytes.

use crate::sys::*;
use crate::text::with_c_string;
use core::ops::Range;

/// The pid of a kernel module's mapping.
pub const MODULE: u32 = KPROF_MODULE;

/// A process was created or called exec. It has no mappings until [`mapping`] emits them.
pub fn process(pid: u32, parent_pid: Option<u32>, name: &str) {
    with_c_string(name, |name| unsafe {
        match parent_pid {
            Some(parent_pid) => kprof_announce_child(pid, parent_pid, name),
            None => kprof_announce_process(pid, name),
        }
    })
}

/// A thread that belongs to no process was created.
pub fn kernel_thread(pid: u32, name: &str) {
    with_c_string(name, |name| unsafe {
        kprof_announce_kernel_thread(pid, name)
    })
}

/// A thread was named or renamed.
pub fn thread(pid: u32, tid: u32, name: &str) {
    with_c_string(name, |name| unsafe {
        kprof_announce_thread(pid, tid, name)
    })
}

/// The file that backs a mapping.
pub struct Source<'a> {
    /// The file's path.
    pub path: &'a str,
    /// The file offset at which the mapping starts.
    pub offset: u64,
    /// The file's build id, or an empty slice.
    pub build_id: &'a [u8],
}

/// Code was mapped at `addresses`. With no `source` it is anonymous, or was unmapped.
pub fn mapping(pid: u32, addresses: Range<usize>, source: Option<Source>) {
    let mut mapping = kprof_mapping {
        pid,
        start: addresses.start,
        size: addresses.len(),
        ..unsafe { core::mem::zeroed() }
    };

    with_c_string(source.as_ref().map_or("", |source| source.path), |path| {
        if let Some(source) = &source {
            mapping.path = path;
            mapping.offset = source.offset;
            mapping.build_id = source.build_id.as_ptr();
            mapping.build_id_size = source.build_id.len();
        }
        unsafe { kprof_announce_mapping(&mapping) }
    })
}

/// A thread has exited. With `tid == pid`, the process has.
pub fn exit(pid: u32, tid: u32) {
    unsafe { kprof_announce_exit(pid, tid) }
}
