//! rustc links every `no_std` program with a crate of this name, whose source Debian does not ship.
//! It would contain floating-point and 128-bit arithmetic, which this kernel does not use; any use
//! would be a link error.
#![feature(compiler_builtins)]
#![compiler_builtins]
#![no_std]
