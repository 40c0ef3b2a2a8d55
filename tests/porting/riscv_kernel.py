"""Builds and boots riscv/kernel.c."""
import functools

import pytest

from support.paths import AMALGAMATION, PARTS
from support.process import get_output
from support.toolchains import PORTING_TESTS, STRICT, define_macros

FEATURE_MACROS = define_macros("DWARF NMI USER PROCESSES TASKS EVENTS PANIC CHECK".split())


def compile_for_word_size(width, *words):
    get_output("riscv64-linux-gnu-gcc", f"-march=rv{width}imac", "-misa-spec=2.2",
               "-mcmodel=medany", "-mabi=lp64" if width == 64 else "-mabi=ilp32", *STRICT, "-O1",
               "-g", "-fno-pic", "-fno-omit-frame-pointer", "-fasynchronous-unwind-tables",
               "-nostdlib", "-static", "-Wl,--build-id=none", "-I", AMALGAMATION, "-I", PARTS,
               *FEATURE_MACROS, *words)


@pytest.fixture(scope="session")
def riscv_files(tmp_path_factory):
    """Returns a function that builds the shared objects once for each word width."""
    @functools.cache
    def build_files(width):
        directory = tmp_path_factory.mktemp(f"riscv{width}")
        compile_for_word_size(width, "-r", AMALGAMATION / "kprof.c", PARTS / "kprof_threads.c",
                              PORTING_TESTS / "guest/memory.c", "-o", directory / "kprof.o")
        compile_for_word_size(width, "-Wl,-N,-Ttext=0x40300000", "-mno-relax", "-T",
                              PORTING_TESTS / "riscv/kernel.ld", PORTING_TESTS / "riscv/user.c",
                              "-o", directory / "user")
        get_output("llvm-objcopy", "-O", "binary", directory / "user", directory / "user.bin")
        return directory
    return build_files


class Kernel:

    def __init__(self, riscv_files, path, width=64, script=PORTING_TESTS / "riscv/kernel.ld",
                 **defined):
        self.files, self.path, self.width = riscv_files(width), path, width
        self.harts = defined.get("HARTS", 1)
        handler = "trap" if defined.get("IN_MACHINE_MODE") else "nmi"
        compile_for_word_size(
            width, *(f"-D{name}={value}" for name, value in defined.items()), "-T", script,
            "-Wl,--wrap=kprof_riscv_sample", self.files / "kprof.o",
            *(PARTS / f"kprof_riscv_{name}" for name in ("timer.c", f"{handler}.c", "entry.S")),
            PORTING_TESTS / "riscv/entry.S", PORTING_TESTS / "riscv/kernel.c", "-o", path)
        self.options = ["-k", path, "--map", f"user={self.files / 'user'}"]

    def boot_kernel(self):
        """Returns the console's text. A single hart runs under -icount."""
        clock = ["-icount", "shift=6,sleep=off"] * (self.harts == 1)
        return get_output("timeout", 120, f"qemu-system-riscv{self.width}", "-M", "virt", "-bios",
                          "none", "-smp", self.harts, "-nic", "none", "-display", "none",
                          "-monitor", "none", "-serial", "stdio", *clock, "-kernel", self.path,
                          "-device", f"loader,file={self.files / 'user.bin'},addr=0x80300000")
