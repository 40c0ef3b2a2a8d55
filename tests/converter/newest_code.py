"""Builds zlib and Lua for the newest instruction sets that the installed compilers offer.

The flags come from the compilers' own lists, so a new compiler's extensions are tested too."""
import itertools
import re

from bench.programs.build import LIBRARIES, get_cached_directory, get_sources
from support.paths import OBJ, TOP
from support.process import get_output, run_command


def preprocess(command, *flags):
    return run_command(*command, *flags, "-dM", "-E", "-xc", "/dev/null", status=None)


def list_x86_flags(command):
    """Returns `-march` values that together have every extension, with the most first."""
    names = re.search(r"(?:switch are|values are): (.*)",
                      preprocess(command, "-march=none").stderr)[1]
    macros = {name: set(re.findall(r"__([A-Z0-9_]+)__ 1$",
                                   preprocess(command, f"-march={name}").stdout, re.M))
              for name in re.findall(r"[\w-]+", names) if name != "native"}
    selected, covered = [], set()
    for name in sorted(macros, key=lambda name: -len(macros[name])):
        if macros[name] - covered:
            selected.append([f"-march={name}"])
            covered |= macros[name]
    return selected


def add_extensions(command, march, separator, pattern):
    """Returns `march` with each extension that matches `pattern` and is compatible with it."""
    listing = get_output(*command, "--print-supported-extensions").split("Experimental")[0]
    for name in re.findall(rf"^    ({pattern}) ", listing, re.M):
        if not preprocess(command, march + separator + name).returncode:
            march += separator + name
    return march


def find_newest_armv9(command):
    candidates = (f"-march=armv9.{minor}-a" for minor in itertools.count(1))
    return [*itertools.takewhile(lambda flag: not preprocess(command, flag).returncode,
                                 candidates)][-1]


def list_aarch64_flags(command):
    march = add_extensions(command, find_newest_armv9(command), "+", r"[a-z][\w-]*")
    return [[march, "-mbranch-protection=bti+pac-ret+pc"]]


def create_riscv_lister(base):
    """The vector length extensions add no instructions."""
    return lambda command: [[add_extensions(command, f"-march={base}", "_", r"z(?!vl)\w+")]]


TOOLCHAINS = {
    "x86_64-gcc": ("gcc", list_x86_flags),
    "x86_64-clang": ("clang --target=x86_64-none-elf", list_x86_flags),
    "aarch64": ("clang --target=aarch64-none-elf", list_aarch64_flags),
    "riscv32-zce": ("clang --target=riscv32-none-elf", create_riscv_lister("rv32ima_zce_zclsd")),
    "riscv64-zce": ("clang --target=riscv64-none-elf", create_riscv_lister("rv64ima_zce")),
    "riscv64": ("clang --target=riscv64-none-elf", create_riscv_lister("rv64gcv")),
    "arm": ("clang --target=arm-none-eabihf -marm", lambda command: [[find_newest_armv9(command)]]),
    "thumb": ("clang --target=thumb-none-eabihf", lambda _: [
        ["-march=armv8.1-m.main+mve.fp+fp.dp+pacbti", "-mbranch-protection=standard"]]),
}


def build_newest_code(toolchain, library, optimisation, max_count=None):
    """Returns an ELF file for each of the first `max_count` sets of flags. None of them can run."""
    compiler, list_flags = TOOLCHAINS[toolchain]
    command = compiler.split()
    identity = [toolchain, get_output(*command, "--version"), TOP / __file__]
    flags_path = get_cached_directory(
        "newest-flags", identity, lambda directory: (directory / "flags").write_text(
            "\n".join(map(" ".join, list_flags(command))))) / "flags"
    sources = [get_sources(library) / f"{stem}.c" for stem in LIBRARIES[library].sources.split()]

    def build_file(flags):
        def build_executable_file(directory):
            get_output(*command, *flags.split(), optimisation, "-c", "-w", "-g1", "-fno-pic",
                       "-fomit-frame-pointer", "-fasynchronous-unwind-tables", "-ffreestanding",
                       "-fbuiltin", f"-isystem{OBJ}/x86_64/newlib/include", *sources, cwd=directory)
            get_output("ld.lld", "-e0", "--unresolved-symbols=ignore-all", "-o", "program",
                       *(f"{source.stem}.o" for source in sources), cwd=directory)
        return get_cached_directory("newest-code", [*identity, flags, library, optimisation],
                                    build_executable_file) / "program"
    return [build_file(flags) for flags in flags_path.read_text().splitlines()[:max_count]]
