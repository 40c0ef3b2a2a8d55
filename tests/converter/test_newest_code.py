"""The decoders on the newest instruction sets, against LLVM's disassembler and the compilers' CFI.

A failure here after a compiler upgrade means that a decoder lacks an extension."""
import itertools
import re

import pytest

from converter.newest_code import TOOLCHAINS, build_newest_code
from converter.test_code import are_rules_conflicting, list_instructions
from support.matrix import mark_slow_except
from support.process import get_output

QUICK = [(toolchain, "zlib", "-Os") for toolchain in ("x86_64-gcc", "aarch64", "riscv32-zce")]
CASES = itertools.product(TOOLCHAINS, ["zlib", "lua"], ["-Os", "-O2"])
CONDITION = "(eq|ne|hs|lo|mi|pl|vs|vc|hi|ls|ge|lt|gt|le)?"
CALL = re.compile(rf"(callq?|blx?{CONDITION}|blr\w*|jalr?|cm\.jalt)\s")
RETURN = re.compile(rf"ret|cm\.popret|bx{CONDITION}\tlr|bxaut|pop.*\bpc\b|ldr.*\tpc, \[sp")
# These have an address operand, and do not branch to it.
ADDRESS_OPERAND = re.compile(r"adr|v?ldr|reta.sppc|auti.sppc|.*[(\[]")


def find_decoding_errors(toolchain, path, lines):
    # An Armv8.1-M file's attributes do not enable double precision in the disassembler.
    options = ["--mattr=+fp-armv8d16"] * (toolchain == "thumb")
    dump = get_output("llvm-objdump", "-dz", "--no-show-raw-insn", *options, path)
    listing = {int(at, 16): text for at, text in re.findall(r"^ *(\w+): +\t(.*)$", dump, re.M)}
    for address, line in lines.items():
        text = listing.get(address, "<unknown>")
        operand = re.search(r"0x(\w+) <", re.split(r"\s[#@] |//", text)[0])
        target = operand[1] if operand and not ADDRESS_OPERAND.match(text) else None
        if (line.flow == "?" or "<unknown>" in text or target not in (None, line.target)
                or (line.flow == "c") != bool(CALL.match(text))
                or (line.flow == "r") != bool(RETURN.match(text))):
            yield hex(address), line, text


@pytest.mark.parametrize("toolchain, library, optimisation",
                         mark_slow_except(QUICK, CASES, "-".join))
def test_decoder_knows_newest_instructions(tmp_path, toolchain, library, optimisation):
    max_count = None if (library, optimisation) == ("zlib", "-O2") else 1
    for path in build_newest_code(toolchain, library, optimisation, max_count):
        lines = list_instructions(path)
        assert len(lines) > 5000 and not [*find_decoding_errors(toolchain, path, lines)][:20]
        get_output("llvm-objcopy", "-R", ".eh_frame", "-R", ".debug_frame", path, tmp_path / "bare")
        # clang's CFI for 32-bit Arm is exact only at calls.
        pairs = {hex(address): (lines[address].row, line.proved)
                 for address, line in list_instructions(tmp_path / "bare").items()
                 if address in lines and lines[address].row != "-" and line.flow != "n"
                 and (line.flow == "c" or toolchain not in ("arm", "thumb"))}
        derived = {address: pair for address, pair in pairs.items() if pair[1] != "-"}
        assert len(derived) > 0.99 * len(pairs) > 50
        # clang's CFI is wrong in a few blocks that precede or follow a shrink-wrapped frame.
        conflicts = [item for item in derived.items() if are_rules_conflicting(*item[1])]
        assert len(conflicts) <= len(derived) / 500, conflicts[:20]
