"""The Rust crate as it is installed, and the kernel that uses it."""
import collections
import os
import re
import shutil
from pathlib import Path

import pytest

from support.converter import ConverterRunner
from support.matrix import mark_slow_except
from support.paths import AMALGAMATION, TOP
from support.process import get_output, run_command, run_make

pytestmark = pytest.mark.xdist_group("rust")
FEATURES = re.findall(r"^(\w+) = \[", (TOP / "ports/rust/Cargo.toml").read_text(), re.MULTILINE)


def test_rust_kernel_profile_has_expected_split(tmp_path):
    converter = ConverterRunner(tmp_path)
    converter.out = tmp_path / "perf.data"
    report = run_make("example-rust", f"RUST_OBJ={tmp_path}", env=converter.environment).stdout
    assert "Total Lost Samples: 0" in report and "kernel::work::parse_request" in report

    stacks = [sample.stack for sample in converter.read_samples()]
    assert len(stacks) == pytest.approx(3000, rel=0.02)
    complete = [
        stack for stack in stacks
        if stack[-2:] == ("kernel_main", "boot") and not any(name[0] == "[" for name in stack)]
    assert len(complete) >= 0.995 * len(stacks)
    for name, due in ("kernel::work::parse_request", 0.75), ("kernel::work::send_reply", 0.25):
        assert sum(name in stack
                   for stack in complete) / len(complete) == pytest.approx(due, abs=0.03)
    assert sum("core::fmt::write" in stack for stack in complete) > 0.9 * len(complete)

    kernel = tmp_path / "kernel.elf"
    listing = get_output("objdump", "-d", kernel)
    assert "sub    $0x4,%rsp" in listing  # some samples have an unaligned sp
    assert b"rustc version 1.63" in kernel.read_bytes()
    assert not re.search(r"-0x\w+\(%rsp\)|%xmm", listing)


class Crate:
    """A copy that lies beside kprof.c as an installed one does."""

    def __init__(self, directory, toolchain=Path("/usr/bin")):
        self.top, self.directory = directory / "my prefix", directory / "my prefix/ports/rust"
        shutil.copytree(AMALGAMATION, self.top)
        shutil.copytree(TOP / "ports/rust", self.directory, ignore=shutil.ignore_patterns("target"))
        self.environment = {"PATH": os.environ["PATH"], "RUSTC": str(toolchain / "rustc"),
                            "RUSTDOC": str(toolchain / "rustdoc"), "RUSTFLAGS": "-Dwarnings",
                            "CARGO_HOME": str(directory / "home"), "KPROF_CFLAGS": "-O0"}
        self.cargo = toolchain / "cargo"
        self.output = self.run_cargo("test", "--all-features", "--", "--nocapture")

    def run_cargo(self, verb, *options):
        return get_output(self.cargo, verb, "--frozen", *options, cwd=self.directory,
                          env=self.environment)

    def run_build_script(self, out, target="x86_64-unknown-none", arch="x86_64", **settings):
        """Runs it as cargo would, which needs no `core` for the target."""
        script = next(self.directory.glob("target/debug/build/*/build-script-build"))
        return run_command(script, status=None, env={
            **self.environment, "CARGO_MANIFEST_DIR": str(self.directory), "OUT_DIR": str(out),
            "TARGET": target, "CARGO_CFG_TARGET_ARCH": arch, **settings})


@pytest.fixture(scope="module")
def crate(tmp_path_factory):
    return Crate(tmp_path_factory.mktemp("crate"))


def find_newest_toolchain():
    """Returns the bin directory of the newest rustc of Debian, PATH and rustup."""
    rustup = Path(os.environ.get("RUSTUP_HOME", Path.home() / ".rustup"))
    newest = max(["/usr/bin/rustc", shutil.which("rustc"), *rustup.glob("toolchains/*/bin/rustc")],
                 key=lambda rustc: list(map(int, re.findall(r"\d+", get_output(rustc, "-V"))[:3])))
    return Path(get_output(newest, "--print", "sysroot").strip()) / "bin"


@pytest.mark.parametrize("toolchain", ["debian", "newest"])
def test_all_features_run_and_dump_converts(crate, tmp_path, toolchain):
    if toolchain == "newest":
        crate = Crate(tmp_path / "crate", find_newest_toolchain())
    assert "1 passed" in crate.output
    converter = ConverterRunner(tmp_path)
    converter.convert_dump(crate.output.encode())
    samples = converter.read_samples(quiet=False)
    ticks = [sample for sample in samples if sample.event != "allocated"]
    assert collections.Counter((each.pid, each.tid) for each in ticks) == {(7, 8): 100}
    assert {address & 0xff0 for address in ticks[0].addresses} >= {0x230, 0x770}
    assert sorted(each.period for each in samples if each.event == "allocated") == [2, 40]
    assert "/bin/server" in converter.run_perf("script", "-F", "ip,dso", quiet=False)
    converter.convert_dump(crate.output.encode(), "-f", "folded")
    assert "éwörker;" in converter.out.read_text()


def test_documented_minimal_port_compiles(crate):
    code = re.search(r"```rust\n(.*?)```", (TOP / "docs/rust.md").read_text(), re.DOTALL)[1]
    board = TOP / "examples/rust-x86_64/src/board.rs"
    (crate.directory / "examples").mkdir(exist_ok=True)
    (crate.directory / "examples/minimal.rs").write_text(
        f'#![allow(dead_code)]\n#[path = "{board}"]\nmod board;\n{code}\nfn main() {{}}\n')
    crate.run_cargo("check", "--example", "minimal", "--features", "dwarf")


@pytest.mark.parametrize("old, new, named", [
    ("uintptr_t pc, fp;", "uintptr_t fp, pc;", "kprof_context.pc"),
    ("uint32_t tick_us;", "int32_t tick_us;", "kprof_host.tick_us"),
    ("bool no_kernel, no_user;", "bool no_kernel, no_user; int more;", "kprof_watch_options"),
    ("KPROF_AT_CALL = 2", "KPROF_AT_CALL = 16", "KPROF_AT_CALL"),
    ("void kprof_stop(void)", "int kprof_stop(void)", "kprof_stop"),
    ("kprof_port_sleep(unsigned m", "kprof_port_sleep(uint64_t m", "kprof_port_sleep")])
def test_header_mismatch_fails_build(crate, tmp_path, old, new, named):
    header = (AMALGAMATION / "kprof.h").read_text()
    assert old in header
    (tmp_path / "kprof.h").write_text(header.replace(old, new))
    (tmp_path / "kprof.c").touch()
    done = crate.run_build_script(tmp_path, KPROF_AMALGAMATION=str(tmp_path))
    assert done.returncode == 1 and f'"{named} differs"' in done.stderr


@pytest.mark.parametrize("setting, value, cause", [
    ("KPROF_AMALGAMATION", "/nowhere", "/nowhere/kprof.c does not exist"),
    ("KPROF_CC", "no-such-cc", "set KPROF_CC to another program"),
    ("KPROF_CFLAGS", "-fshort-enums", "unit_t differs")])
def test_invalid_build_setting_is_reported(crate, tmp_path, setting, value, cause):
    done = crate.run_build_script(tmp_path, **{setting: value})
    assert done.returncode == 1 and cause in done.stderr


@pytest.mark.parametrize("target, arch, compiler, header", [
    ("aarch64-unknown-none", "aarch64", "", "AArch64"),
    ("aarch64-unknown-none", "aarch64", " aarch64-linux-gnu-gcc ", "AArch64"),
    ("i686-unknown-none", "x86", "", "80386"),
    ("riscv64gc-unknown-none-elf", "riscv64", "", "RVC, double-float"),
    ("riscv32imac-unknown-none-elf", "riscv32", "", "RVC, soft-float"),
    ("thumbv7em-none-eabihf", "arm", "", "VFP registers")])
def test_cross_targets_build(crate, tmp_path, target, arch, compiler, header):
    done = crate.run_build_script(tmp_path, target, arch, KPROF_CC=compiler)
    assert (done.returncode, done.stderr) == (0, "")
    assert header in get_output("readelf", "-h", "-A", tmp_path / "libkprof.a")


@pytest.mark.parametrize("feature", mark_slow_except(["dwarf"], FEATURES))
def test_each_feature_builds_alone(crate, feature):
    crate.run_cargo("rustc", "--lib", "--features", feature, "--", "-Dwarnings")


def test_cargo_features_match_macros():
    """Otherwise kprof.c would call a function that the trait lacks."""
    manifest = (TOP / "ports/rust/Cargo.toml").read_text()

    def get_implied_features(feature):
        needs = re.findall(r'"(\w+)"', re.search(rf"^{feature} = (.*)", manifest, re.MULTILINE)[1])
        return {feature}.union(*map(get_implied_features, needs))

    for feature in FEATURES:
        macros = get_output("gcc", "-E", "-dM", f"-DCONFIG_KPROF_{feature.upper()}",
                            TOP / "kern/include/kprof/config.h")
        assert get_implied_features(feature) == set(
            re.findall(r"config_kprof_(\w+) 1\n", macros.lower()))
