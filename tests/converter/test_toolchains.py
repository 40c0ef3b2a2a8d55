"""For every toolchain, every output symbolizes addresses as binutils and LLVM do."""
import itertools
import random
import re

import pytest

from converter import oracles
from converter.oracles import UNKNOWN, Ranges
from support.binaries import CONVERTER_TESTS, Elf
from support.process import get_output

BASE = 0x550000000000
ADDRESSES = 2000
# Debian's rustc, since another may come first on PATH.
RUSTC = "/usr/bin/rustc"
SOURCES = {"gcc": "words.c", "clang": "words.c", "g++": "words.cc", "rustc": "words.rs"}
# The programs' functions, and a method of an enumeration in Rust's library.
OWN_CODE = r"(main|find_word|compare_words|words)\b|.*(Printer|Fallibility)"


def build_program(path, compiler, linker, kind, collected, lto, *more):
    path.parent.mkdir(exist_ok=True)
    link = [f"-fuse-ld={linker}", "-Wl,--build-id", f"-Wl,--{'no-' * (not collected)}gc-sections"]
    if compiler == "rustc":
        static = ["-Ctarget-feature=+crt-static", "-Crelocation-model=static"] * (kind == "static")
        flags = [RUSTC, "-g", "-O", f"-Clto={'fat' if lto else 'off'}", *static,
                 *(f"-Clink-arg={each}" for each in link)]
    else:
        flags = [compiler, "-g", "-O2", "-ffunction-sections", *["-flto"] * lto, *link,
                 *(["-static", "-fno-pie"] if kind == "static" else ["-pie", "-fpie"])]
    get_output(*flags, *more, CONVERTER_TESTS / "sources" / SOURCES[compiler], "-o", path,
               cwd=path.parent)
    return Elf(path)


def choose_addresses(elf, sized):
    """Selects addresses from all code, from function boundaries, and from OWN_CODE."""
    rng = random.Random(1)
    code = [range(start, end) for _, start, end in oracles.list_code_sections(elf)]
    edges = [at for start, end, _ in sized for at in (start, end - 1, end)]
    own = [at for start, end, name in sized if re.match(OWN_CODE, name) for at in range(start, end)]
    groups = [*code, edges, own]
    chosen = {at for group in groups for at in rng.sample(group, min(len(group), ADDRESSES))}
    return sorted(at for at in chosen if any(at in section for section in code))


def check_names(found, elf):
    """Returns how many names the other tools could confirm."""
    sized, unsized = oracles.list_symbols(elf)
    named, stubs = Ranges(sized), oracles.list_plt_stubs(elf)
    entries = Ranges((start, end, f"{elf.path.name}+{start:#x}")
                     for start, end in oracles.list_fdes(elf))
    starts = sorted({*unsized, *(start for start, *_ in sized)})
    # The tools provide no reference for an unsized symbol or an unnamed stub.
    vague = Ranges([*((start, end, "") for start, end in zip(starts, [*starts[1:], 2**64])
                      if start in unsized),
                    *((start, end, "") for name, start, end in oracles.list_code_sections(elf)
                      if "plt" in name)])
    expected = {
        at: {stubs[at]} if at in stubs else named.find_names(at) or
        (None if vague.find_names(at) else entries.find_names(at) or {UNKNOWN}) for at in found}
    wrong = {hex(at): (found[at], names) for at, names in expected.items()
             if names and found[at].split("@@")[0] not in names}
    assert not wrong, (len(wrong), list(wrong.items())[:5])
    return sum(bool(names) for names in expected.values())


def check_lines(found, elf):
    """Returns how many addresses have inlined frames. The outermost name is checked elsewhere."""
    def strip_outer_name(frames):
        return [*frames[:-1], frames[-1][1:]]

    expected = oracles.get_llvm_lines(elf, [at for at in found if found[at]])
    wrong = {hex(at): (found[at], frames) for at, frames in expected.items()
             if frames[0][2] and strip_outer_name(found[at]) != strip_outer_name(frames)}
    assert not wrong, (len(wrong), list(wrong.items())[:2])
    return sum(len(frames) > 1 for frames in expected.values())


QUICK = [("gcc", "bfd", "static", True, True), ("clang", "lld", "pie", True, True),
         ("g++", "bfd", "pie", True, False), ("rustc", "lld", "pie", False, False)]
# lld cannot read gcc's form of LTO.
BUILDS = [each if each in QUICK else pytest.param(*each, marks=pytest.mark.slow) for each in
          itertools.product(SOURCES, ["bfd", "lld"], ["static", "pie"], *[[False, True]] * 2)
          if not (each[0] in ("gcc", "g++") and each[1] == "lld" and each[4])]


@pytest.mark.parametrize("compiler, linker, kind, collected, lto", BUILDS)
def test_every_output_agrees_with_binutils_and_llvm(converter, record_property, compiler, linker,
                                                    kind, collected, lto):
    full = build_program(converter.directory / "full/words", compiler, linker, kind, collected, lto)
    addresses = choose_addresses(full, oracles.list_symbols(full)[0])
    base = BASE * (kind == "pie")
    (converter.directory / "stripped").mkdir()
    get_output("strip", full, "-o", converter.directory / "stripped/words")
    stripped = Elf(converter.directory / "stripped/words")
    # The stripped file is first, or perf's cache would supply the other's symbols.
    for elf in stripped, full:
        confirmed = check_names(oracles.resolve_names(converter, elf, addresses, base=base), elf)
        assert confirmed > (2000 if kind == "static" or compiler in ("g++", "rustc") else 400)
        assert ("is stripped" in converter.messages) == (elf is stripped)
        record_property("confirmed", confirmed)
    assert check_lines(oracles.resolve_lines(converter, full, addresses, base=base), full) > 100
    assert "are missing:" not in converter.messages


@pytest.mark.parametrize("compiler, flags", [
    ("gcc", "-gsplit-dwarf"), ("gcc", "-gsplit-dwarf -gdwarf-4"), ("gcc", "-gdwarf-2"),
    ("gcc", "-gdwarf64"), ("gcc", "-gz"), ("gcc", "-gz=zlib-gnu"), ("clang", "-gsplit-dwarf"),
    ("clang", "-gdwarf-4"),
])
def test_all_dwarf_formats_have_same_lines(converter, compiler, flags):
    plain = build_program(converter.directory / "plain/words", compiler, "bfd", "pie", True, False)
    other = build_program(converter.directory / "other/words", compiler, "bfd", "pie", True, False,
                          *flags.split())
    addresses = choose_addresses(plain, oracles.list_symbols(plain)[0])
    assert check_lines(oracles.resolve_lines(converter, other, addresses), plain) > 100
    assert "are missing:" not in converter.messages
