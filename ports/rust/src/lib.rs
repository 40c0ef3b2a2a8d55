//! kprof, an in-kernel profiler, for kernels in Rust. docs/rust.md is the guide.
//!
//! Implement [`Port`], register it with [`port!`], call [`init`], and pass each tick to
//! [`Pinned::tick`]. kprof.h has the full contract of each call, under the same name. Its three
//! calling contexts apply here too: a method of [`Profiler`] may block and allocate, one of
//! [`Pinned`] never does, and the rest may be called in any context.
#![no_std]
#![warn(missing_docs)]

macro_rules! declarations {
    (
        integers { $($integer:ident = $c_integer:literal as $rust_integer:ident;)* }
        opaque { $($opaque:ident;)* }
        callbacks { $($callback:ident = $c_callback:literal as fn($($argument:ty),*);)* }
        constants { $($constant:ident: $constant_type:ty = $value:expr;)* }
        structures { $($structure:ident { $($field:ident: $field_type:ty,)* })* }
        variables { $($variable:ident: $variable_type:ty;)* }
        functions { $(fn $function:ident($($name:ident: $parameter:ty),*) $(-> $result:ty)?;)* }
    ) => {
        pub type void = core::ffi::c_void;
        $(pub type $integer = $rust_integer;)*
        $(#[repr(C)] pub struct $opaque([u8; 0]);)*
        $(pub type $callback = Option<unsafe extern "C" fn($($argument),*)>;)*
        $(pub const $constant: $constant_type = $value;)*
        $(#[repr(C)] pub struct $structure { $(pub $field: $field_type,)* })*
        extern "C" {
            $(pub static mut $variable: $variable_type;)*
            $(pub fn $function($($name: $parameter),*) $(-> $result)?;)*
        }
    };
}

#[allow(dead_code, non_camel_case_types)] // C's names, for every feature
mod sys;

mod context;
mod error;
mod port;
mod profiler;
mod text;

pub use context::{Context, Pinned};
pub use error::{Error, ErrorKind};
pub use port::{Code, Delivery, Host, Page, Port};
pub use profiler::{init, Profiler, Stats};
pub use text::Name;

#[cfg(feature = "names")]
pub mod announce;
#[cfg(feature = "events")]
pub mod events;
#[cfg(feature = "files")]
pub mod files;
#[cfg(feature = "pmu")]
pub mod pmu;
#[cfg(feature = "tasks")]
pub mod tasks;

#[cfg(feature = "panic")]
pub use profiler::dump_panic;
