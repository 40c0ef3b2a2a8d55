"""Builds the ELF files that synthetic samples point into, and reads them with binutils."""
import re

from support import encoder
from support.paths import TOP
from support.process import get_output

CONVERTER_TESTS = TOP / "tests/converter"
AKAROS_BASE = 0xFFFFFFFFC0000000
MACHINES = {62: encoder.X86_64, 183: encoder.AARCH64, 3: encoder.I386, 40: encoder.ARM}
GCC = {
    "x86_64": ["x86_64-linux-gnu-gcc"],
    "aarch64": ["aarch64-linux-gnu-gcc"],
    "i386": ["i686-linux-gnu-gcc"],
    "arm": ["arm-linux-gnueabihf-gcc", "-marm"],
    "thumb": ["arm-linux-gnueabihf-gcc", "-mthumb"],
    "riscv64": ["riscv64-linux-gnu-gcc", "-mcmodel=medany"],
    "riscv32": ["riscv64-linux-gnu-gcc", "-march=rv32imac", "-mabi=ilp32", "-mcmodel=medany"],
    "powerpc": ["powerpc-linux-gnu-gcc"],
}
CLANG_TARGETS = {"arm": "armv7a-linux-gnueabihf", "thumb": "thumbv7a-linux-gnueabihf"}


def get_clang_command(machine):
    target = CLANG_TARGETS.get(machine, f"{machine}-linux-gnu")
    return ["clang", f"--target={target}", "-fuse-ld=lld", "-Wno-unused-command-line-argument",
            *["-mno-relax"] * machine.startswith("riscv"), *["-mthumb"] * (machine == "thumb")]


class Elf:
    def __init__(self, path):
        self.path, self.bytes = path, path.read_bytes()
        self.word = 4 * self.bytes[4]
        machine = int.from_bytes(self.bytes[18:20], "little" if self.bytes[5] == 1 else "big")
        riscv = encoder.RISCV64 if self.word == 8 else encoder.RISCV32
        self.arch = riscv if machine == 243 else MACHINES.get(machine, encoder.OTHER)
        listing = get_output("readelf", "-W", "--notes", "--segments", "--symbols", path)
        self.build_id = bytes.fromhex("".join(re.findall(r"Build ID: (\w+)", listing)))
        self.symbols = {name: (int(value, 16), int(size, 0)) for value, size, name in
                        re.findall(r"\d+: (\w+) +(\w+) FUNC +\w+ +\w+ +\d+ (\S+)", listing)}
        loads = re.findall(r"LOAD +(\w+) (\w+) \w+ (\w+) \w+ (...)", listing)
        self.segments = [(int(address, 16), int(size, 16), int(offset, 16))
                         for offset, address, size, _ in loads]
        self.text = next((segment for segment, load in zip(self.segments, loads)
                          if "E" in load[3]), None)

    def __fspath__(self):
        return str(self.path)

    __str__ = __fspath__

    def get_address(self, name):
        return self.symbols[name][0] & ~(self.arch == encoder.ARM)

    def get_return_addresses(self, *names, base=0):
        """The return address of each function's first call."""
        listings = (get_output("llvm-objdump", f"--disassemble-symbols={name}",
                               "--no-show-raw-insn", self) for name in names)
        return [base + int(re.search(r"\t(?:call|bl|jal)\w*\t.*\n *(\w+):", each)[1], 16)
                for each in listings]

    def get_pcs(self, *names, base=0):
        """An address inside each function."""
        return [base + self.get_address(name) + 4 for name in names]


def build_elf(path, source, *flags, compiler=GCC["x86_64"], base=None, build_id=True,
              entry="entry"):
    path.parent.mkdir(parents=True, exist_ok=True)
    if isinstance(source, str):
        path.with_suffix(".src").write_text(source)
        source = path.with_suffix(".src")
        flags = ("-x", "c", *flags)
    kind = [] if {"-shared", "-c"} & {*flags} else ["-static", "-fno-pie", "-no-pie"]
    get_output(*compiler, "-g", "-O0", "-nostdlib", "-fno-stack-protector", *kind, f"-Wl,-e{entry}",
               "-Wl,--build-id" + "=none" * (not build_id),
               *[f"-Wl,-Ttext={base or 0:#x}"] * (base is not None), *flags, source, "-o", path)
    return Elf(path)


def generate_source(*names):
    """The source of a program with these functions."""
    return "".join(f"int {name}(int n) {{ return n * n + {index}; }}\n"
                   for index, name in enumerate(("entry", *names)))


KERNEL = generate_source("kprof_init", "schedule", "sys_read", "copy_page", "trap", "idle_loop")
CAT = generate_source("main", "copy", "read_some")
SORT = generate_source("compare", "merge", "sort_main")
