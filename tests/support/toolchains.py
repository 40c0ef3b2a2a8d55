"""The targets that the profiler is built for, and how to build and run a program for each."""
import re
from dataclasses import dataclass

import pytest

from support.paths import AMALGAMATION, TOP
from support.process import get_output

PORTING_TESTS = TOP / "tests/porting"
STRICT = "-std=c11 -ffreestanding -Wall -Wextra -Werror".split()
FEATURES = re.findall(r"^config KPROF_(\w+)\n\tbool", (TOP / "kern/Kconfig").read_text(), re.M)
FEATURES.remove("PORT_INLINE")  # it needs a header from the port


@dataclass(frozen=True)
class Target:
    name: str
    compiler: str
    qemu: str
    libraries: tuple = ()

    def __str__(self):
        return self.name

    def compile_source(self, *words):
        """Debian's compilers default to position-independent code, which kernels disable."""
        return get_output(*self.compiler.split(), *STRICT, "-fno-pic", "-I", AMALGAMATION, *words)

    def link_program(self, program, *words):
        """Links with no library except `libraries`."""
        linker = ["-fuse-ld=lld"] if "clang" in self.name else ["-no-pie"]
        self.compile_source("-g", "-nostdlib", "-static", "-Wl,--build-id=none", *linker, *words,
                            *self.libraries, "-o", program)
        return program


RV32, RV64 = "-march=rv32imac -mabi=ilp32 -mno-relax", "-march=rv64imac -mabi=lp64 -mno-relax"
MACHINES = [Target(*row) for row in [
    ("x86_64-gcc", "gcc -mgeneral-regs-only", "qemu-x86_64"),
    ("i386-gcc", "i686-linux-gnu-gcc", "qemu-i386"),
    ("aarch64-gcc", "aarch64-linux-gnu-gcc", "qemu-aarch64"),
    ("arm-gcc", "arm-linux-gnueabihf-gcc -marm", "qemu-arm"),
    ("thumb-gcc", "arm-linux-gnueabihf-gcc -mthumb", "qemu-arm"),
    ("riscv32-gcc", f"riscv64-linux-gnu-gcc {RV32}", "qemu-riscv32"),
    ("riscv64-gcc", f"riscv64-linux-gnu-gcc {RV64}", "qemu-riscv64"),
    ("x86_64-clang", "clang --target=x86_64-linux-gnu -mgeneral-regs-only", "qemu-x86_64"),
    ("i386-clang", "clang --target=i686-linux-gnu", "qemu-i386"),
    ("aarch64-clang", "clang --target=aarch64-linux-gnu", "qemu-aarch64"),
    ("arm-clang", "clang --target=armv7a-linux-gnueabihf -marm", "qemu-arm"),
    ("thumb-clang", "clang --target=armv7a-linux-gnueabihf -mthumb", "qemu-arm"),
    ("riscv32-clang", f"clang --target=riscv32-linux-gnu {RV32}", "qemu-riscv32"),
    ("riscv64-clang", f"clang --target=riscv64-linux-gnu {RV64}", "qemu-riscv64"),
]]
# These call the run-time ABI's __aeabi_* helpers where the others call memcpy.
EABI_MACHINES = [Target(*row) for row in [
    ("arm-eabi-clang", "clang --target=armv7a-none-eabi", "qemu-arm"),
    ("thumb-eabi-clang", "clang --target=thumbv7m-none-eabi", "qemu-arm"),
]]
# These run bare, on the board that `qemu` names. gcc's Thumb-1 switches call libgcc.
CORTEX_M_MACHINES = [Target(*row) for row in [
    ("cortex-m0-gcc", "arm-none-eabi-gcc -mcpu=cortex-m0", "mps2-an385",
     ("-lgcc",)),
    ("cortex-m3-gcc", "arm-none-eabi-gcc -mcpu=cortex-m3", "mps2-an385"),
    ("cortex-m4f-gcc", "arm-none-eabi-gcc -mcpu=cortex-m4 -mfloat-abi=hard", "mps2-an386"),
    ("cortex-m0-clang", "clang --target=thumbv6m-none-eabi", "mps2-an385"),
    ("cortex-m3-clang", "clang --target=thumbv7m-none-eabi", "mps2-an385"),
]]
BY_NAME = {machine.name: machine for machine in MACHINES + EABI_MACHINES}
NATIVE = BY_NAME["x86_64-gcc"]
ONE_PER_ISA = ["x86_64-gcc", "i386-clang", "aarch64-clang", "arm-gcc", "thumb-clang",
               "riscv32-clang", "riscv64-gcc"]


def run_cortex_m(machine, kernel):
    """Returns the kernel's output. An instruction takes 64 ns, so a tick can hit any of them."""
    return get_output("qemu-system-arm", "-M", machine.qemu, "-icount", "shift=6,sleep=off", "-nic",
                      "none", "-display", "none", "-serial", "stdio", "-no-reboot", "-kernel",
                      kernel)


def define_macros(features):
    return [f"-DCONFIG_KPROF_{feature}" for feature in features]


def list_symbols(path, *options):
    return set(get_output("llvm-nm", "--format=just-symbols", *options, path).split())


def parametrize_machines(quick, slow=(), machines=BY_NAME.values(), quick_machines=None):
    """Parametrises `machine` and `flags`. A machine's tests share a process, and so its builds.

    `make test` runs the flags in `quick`, on the machines named in `quick_machines` or on all.
    """
    def is_slow(machine, flags):
        return flags in slow or bool(quick_machines and machine.name not in quick_machines)

    return pytest.mark.parametrize("machine, flags", [
        pytest.param(machine, flags, id=f"{machine}{flags.replace(' ', '')}",
                     marks=[pytest.mark.xdist_group(machine.name),
                            *[pytest.mark.slow] * is_slow(machine, flags)])
        for machine in machines for flags in (*quick, *slow)])


def read_guide_listing(name):
    """The listing in the porting pages whose first line is the comment `name`."""
    page = "".join((TOP / "docs" / file_name).read_text()
                   for file_name in ("porting.md", "port-reference.md"))
    return re.search(rf"^```\w+\n((/\*|#) {re.escape(name)}\s.*?)^```", page, re.M | re.S)[1]


def link_guest(machine, directory, profiler, *flags, kernel=PORTING_TESTS / "guest/kernel.c"):
    """Builds the kernel in guest/, with the page's port."""
    (directory / "port.c").write_text(read_guide_listing("port.c"))
    return machine.link_program(directory / "kernel", "-I", PORTING_TESTS / "guest", *flags,
                                profiler, directory / "port.c", kernel,
                                PORTING_TESTS / "guest/common.c", PORTING_TESTS / "guest/memory.c",
                                PORTING_TESTS / "guest/workload.c")
