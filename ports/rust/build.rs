//! Compiles kprof.c for the target, and checks the crate's declarations against kprof.h.

use std::path::{Path, PathBuf};
use std::process::{exit, Command};
use std::{env, fs};

#[path = "build/checks.rs"]
mod checks;

fn exit_with_error(message: &str) -> ! {
    eprintln!("kprof: {message}");
    exit(1)
}

/// Returns an optional environment variable. An empty value counts as unset.
fn get_optional_variable(name: &str) -> Option<String> {
    println!("cargo:rerun-if-env-changed={name}");
    let value = env::var(name).ok()?.trim().to_owned();
    (!value.is_empty()).then_some(value)
}

fn get_cargo_variable(name: &str) -> String {
    env::var(name)
        .unwrap_or_else(|_| exit_with_error(&format!("{name} is not set; build with cargo")))
}

/// Returns the directory of kprof.c: `../..` once installed, or obj/amalgamation in a checkout.
fn find_amalgamation() -> PathBuf {
    let root = Path::new(&get_cargo_variable("CARGO_MANIFEST_DIR")).join("../..");
    let directory = match get_optional_variable("KPROF_AMALGAMATION") {
        Some(directory) => PathBuf::from(directory),
        None if root.join("kprof.c").exists() => root,
        None => root.join("obj/amalgamation"),
    };
    for name in ["kprof.c", "kprof.h"] {
        let file = directory.join(name);
        if !file.exists() {
            exit_with_error(&format!(
                "{} does not exist. Run `make amalgamation`, or set KPROF_AMALGAMATION to the \
                 absolute path of its directory",
                file.display()
            ));
        }
        println!("cargo:rerun-if-changed={}", file.display());
    }
    directory
}

/// Returns Clang's target triple, and the flags that make C code safe in an interrupt handler.
fn get_target_and_flags() -> (String, String) {
    let (target, arch) = (
        get_cargo_variable("TARGET"),
        get_cargo_variable("CARGO_CFG_TARGET_ARCH"),
    );
    let flags = match arch.as_str() {
        "x86_64" => "-mno-red-zone -mgeneral-regs-only -fPIE".to_owned(),
        "x86" => return ("i686-none-elf".to_owned(), "-mgeneral-regs-only".to_owned()),
        "aarch64" => "-mgeneral-regs-only -mstrict-align -mno-outline-atomics -fPIE".to_owned(),
        "riscv32" | "riscv64" => get_riscv_flags(&target, &arch),
        _ => return (target, String::new()),
    };
    (format!("{arch}-none-elf"), flags)
}

/// The extensions are in the target's name, as in riscv64gc-unknown-none-elf.
fn get_riscv_flags(target: &str, arch: &str) -> String {
    let name = target.split('-').next().unwrap_or_default();
    let extensions = name.strip_prefix(arch).filter(|rest| !rest.is_empty());
    let extensions = extensions.unwrap_or("imac");
    let (isa, abi) = match arch {
        "riscv32" => ("rv32", "ilp32"),
        _ => ("rv64", "lp64"),
    };
    let float_abi = match extensions {
        letters if letters.contains(['g', 'd']) => "d",
        letters if letters.contains('f') => "f",
        _ => "",
    };
    format!("-march={isa}{extensions} -mabi={abi}{float_abi} -mcmodel=medany -mno-relax")
}

fn create_compiler_command(amalgamation: &Path) -> Command {
    const COMMON_FLAGS: &str =
        "-std=c11 -O2 -g -ffreestanding -fno-omit-frame-pointer -fno-short-enums \
                          -fno-stack-protector -ffunction-sections -fdata-sections";
    let (target, target_flags) = get_target_and_flags();
    let words = get_optional_variable("KPROF_CC").unwrap_or_else(|| "clang".to_owned());
    let mut rest = words.split_whitespace();
    let mut command = Command::new(rest.next().unwrap_or_default());

    command.args(rest).arg("-I").arg(amalgamation);
    if words.contains("clang") {
        command.arg(format!("--target={target}"));
    }
    command.args(COMMON_FLAGS.split_whitespace());
    command.args(target_flags.split_whitespace());
    for (name, _) in env::vars_os() {
        if let Some(feature) = name.to_string_lossy().strip_prefix("CARGO_FEATURE_") {
            command.arg(format!("-DCONFIG_KPROF_{feature}"));
        }
    }
    let user_flags = get_optional_variable("KPROF_CFLAGS").unwrap_or_default();
    command.args(user_flags.split_whitespace());
    command
}

fn run_command(command: &mut Command, variable: &str, failure: &str) {
    match command.status() {
        Ok(status) if status.success() => {}
        Ok(_) => exit_with_error(failure),
        Err(cause) => exit_with_error(&format!(
            "cannot run {:?}: {cause}. Install it, or set {variable} to another program",
            command.get_program()
        )),
    }
}

fn main() {
    let amalgamation = find_amalgamation();
    let out = PathBuf::from(get_cargo_variable("OUT_DIR"));
    let (checks, object) = (out.join("checks.c"), out.join("kprof.o"));

    if let Err(cause) = fs::write(&checks, checks::generate_source()) {
        exit_with_error(&format!("cannot write {}: {cause}", checks.display()));
    }
    run_command(
        create_compiler_command(&amalgamation)
            .arg("-fsyntax-only")
            .arg(&checks),
        "KPROF_CC",
        "the declarations differ from kprof.h, or the compiler rejects its flags: see above",
    );
    run_command(
        create_compiler_command(&amalgamation)
            .arg("-c")
            .arg(amalgamation.join("kprof.c"))
            .arg("-o")
            .arg(&object),
        "KPROF_CC",
        "kprof.c does not compile: see above",
    );
    run_command(
        Command::new(get_optional_variable("KPROF_AR").unwrap_or_else(|| "ar".to_owned()))
            .arg("crs")
            .arg(out.join("libkprof.a"))
            .arg(&object),
        "KPROF_AR",
        "cannot create libkprof.a: see above",
    );
    println!("cargo:rustc-link-search=native={}", out.display());
    println!("cargo:rustc-link-lib=static=kprof");
}
