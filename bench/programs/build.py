"""Builds the programs that kprof is measured and validated on, with any compiler and flags.

Lua, SQLite and zlib come from Debian's source packages, and each has a workload in this directory.
Sources and whatever is built from them are kept in KPROF_DEPS, under a hash of their inputs.

Every program runs as `NAME ROUNDS [ARGUMENT]...`, executes the same instructions each time, and
prints one line with a checksum. A round is 40 to 80 million instructions.
"""

import fcntl
import hashlib
import json
import os
import shutil
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Callable, Optional, Union

from support.paths import DEPS, OBJ, REFERENCE_OS, TOP
from support.process import get_output

HERE = Path(__file__).resolve().parent
NO_FRAME_POINTERS = ("-fomit-frame-pointer",)
Argument = Union[str, int, Path]

# By default Lua seeds its hashes and its sort from the clock.
LUA_OPTIONS = ("-Dluai_makeseed(L)=1", "-Dl_randomizePivot()=0")
# The database lives in memory. Leaving out what the workload never uses halves the compile.
SQLITE_OPTIONS = ("-DSQLITE_OS_OTHER", "-DSQLITE_THREADSAFE=0", "-DSQLITE_TEMP_STORE=3", *(
    f"-DSQLITE_OMIT_{feature}" for feature in """ALTERTABLE ANALYZE AUTHORIZATION AUTOVACUUM
    DATETIME_FUNCS DEPRECATED DESERIALIZE EXPLAIN INCRBLOB INTEGRITY_CHECK JSON LOAD_EXTENSION
    PRAGMA SHARED_CACHE UTF16 VIRTUALTABLE WAL WINDOWFUNC""".split()))


@dataclass(frozen=True)
class Library:
    package: str
    directory: str  # of the sources and headers, inside the package
    sources: str
    options: tuple[str, ...] = ()
    script: Optional[str] = None  # a file here, whose text the driver gets as WORKLOAD


LIBRARIES = {
    "lua": Library("lua5.4", "src", """lapi lauxlib lbaselib lcode lcorolib lctype ldebug ldo ldump
        lfunc lgc llex lmathlib lmem lobject lopcodes lparser lstate lstring lstrlib ltable ltablib
        ltm lundump lvm lzio""", LUA_OPTIONS, "workload.lua"),
    "sqlite": Library("sqlite3", ".", "sqlite3", SQLITE_OPTIONS, "workload.sql"),
    "zlib": Library("zlib", ".", "adler32 crc32 deflate inffast inflate inftrees trees zutil"),
}
REAL = tuple(LIBRARIES)


@dataclass(frozen=True)
class Toolchain:
    """The flags come after those of scripts/cc, which keeps frame pointers."""
    arch: str
    compiler: str = "gcc"
    flags: tuple[str, ...] = ("-O2",)

    def add_flags(self, *flags: str) -> "Toolchain":
        return replace(self, flags=(*self.flags, *flags))

    def run_compiler(self, *arguments: Argument, directory: Path) -> str:
        clang = ["--clang"] if self.compiler == "clang" else []
        return run_build_command(TOP / "scripts/cc", "--arch", self.arch, *clang, *self.flags,
                                 *arguments, directory=directory)

    def get_identity(self) -> list[object]:
        """Cache key: the flags, the compiler's version, scripts/cc and the newlib build."""
        version = self.run_compiler("-c", "--version", directory=TOP)
        return [self, version, TOP / "scripts/cc", (OBJ / self.arch / "newlib").resolve().name]

    def get_runtime_code(self) -> str:
        """Returns the disassembly of the runtime that run_compiler() links, as a cache key."""
        return run_build_command(f"{self.arch}-linux-gnu-objdump", "-dr", "runtime.o",
                                 directory=OBJ / self.arch / "lib")


def run_build_command(*command: Argument, directory: Path = TOP, obj: Path = OBJ) -> str:
    """get_output() with no timeout, for the build in `obj`."""
    return str(get_output(*command, cwd=directory, env={**os.environ, "OBJ": str(obj)},
                          timeout=None))


def get_cached_directory(name: str, inputs: list[object], fill: Callable[[Path], object]) -> Path:
    """Returns a directory that `fill` populates once for `inputs`. A Path is hashed by content."""
    digest = hashlib.sha256()
    for item in inputs:
        digest.update(item.read_bytes() if isinstance(item, Path) else repr(item).encode())
    directory: Path = DEPS / "programs" / f"{name}-{digest.hexdigest()[:16]}"
    directory.parent.mkdir(parents=True, exist_ok=True)
    with open(f"{directory}.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (directory / "done").exists():
            shutil.rmtree(directory, ignore_errors=True)
            directory.mkdir()
            fill(directory)
            (directory / "done").touch()
    return directory


def get_sources(name: str) -> Path:
    """The directory with a library's sources and headers, as its authors released them."""
    library = LIBRARIES[name]
    packages = [each.package for each in LIBRARIES.values()]
    downloads = get_cached_directory("downloads", [packages], lambda directory: run_build_command(
        TOP / "scripts/fetch-debian", "source", *packages, directory=directory))

    def unpack_source(directory: Path) -> None:
        tarball = next(path for path in downloads.glob(f"{library.package}_*.orig.tar.*")
                       if path.suffix != ".asc")
        run_build_command("tar", "-xf", tarball, "--strip-components=1", directory=directory)
        if name == "sqlite":
            run_build_command("make", "-f", "Makefile.linux-gcc", "TOP=.",
                              f"OPTS={' '.join(library.options)}", "sqlite3.c", directory=directory)

    return get_cached_directory(f"{name}-source", [library], unpack_source) / library.directory


def build_library(name: str, toolchain: Toolchain) -> list[Path]:
    library = LIBRARIES[name]
    files = [get_sources(name) / f"{stem}.c" for stem in library.sources.split()]
    directory = get_cached_directory(
        f"{name}-objects",
        [library, *toolchain.get_identity()], lambda directory: toolchain.run_compiler(
            "-w", "-c", *library.options, *files, directory=directory))
    return [directory / f"{file.stem}.o" for file in files]


def build_program(name: str, toolchain: Toolchain, for_linux: bool = False,
                  library_toolchain: Optional[Toolchain] = None) -> Path:
    """The program, in a directory of its own. For Linux only its start and system calls differ."""
    # With LTO this command also compiles the library, whose warnings are not errors.
    strict = [] if "-flto" in toolchain.flags else ["-Werror"]
    words: list[Argument] = ["-Wall", "-Wextra", *strict, HERE / f"{name}.c"]
    if name in LIBRARIES:
        words += [f"-isystem{get_sources(name)}",
                  *build_library(name, library_toolchain or toolchain)]
        if script := LIBRARIES[name].script:
            words.append(f"-DWORKLOAD={json.dumps((HERE / script).read_text())}")
    if for_linux:
        words += [f"-iquote{REFERENCE_OS}/user/lib", f"-iquote{REFERENCE_OS}/kernel",
                  HERE / "on_linux.c", HERE / "start_on_linux.S"]
    return get_cached_directory(
        name,
        [*toolchain.get_identity(), toolchain.get_runtime_code(), *words], lambda directory:
        toolchain.run_compiler("-o", name, *words, "-lm", directory=directory)) / name
