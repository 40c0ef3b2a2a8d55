"""The instruction decoders against objdump, and the derived rules against gcc's CFI.

The code is Debian's C library, with its assembly, as each cross compiler ships it."""
import collections
import re

import pytest

from support.paths import HOST_OBJ
from support.process import get_output

TARGETS = ["x86_64-linux-gnu", "aarch64-linux-gnu", "arm-linux-gnueabihf",
           *(pytest.param(each, marks=pytest.mark.slow)
             for each in ["i686-linux-gnu", "riscv64-linux-gnu"])]
Instruction = collections.namedtuple("Line", "flow target row proved")
CALL = re.compile(r"(addr32 )?(l?call|blx?(eq|ne|cs|cc|mi|pl|hi|ls|ge|lt|gt|le)?|blr|jalr?)\s")


def list_instructions(path):
    return {int(address, 16): Instruction(*rest) for address, *rest in
            map(str.split, get_output(HOST_OBJ / "tests/list_code", path).splitlines())}


@pytest.fixture(scope="module", params=TARGETS)
def library(request, tmp_path_factory):
    path = tmp_path_factory.mktemp("libc") / "program"
    get_output(f"{request.param}-gcc", "-static", "-Wl,-u,regcomp,-u,getaddrinfo,-u,strptime", "-x",
               "c", "-", "-o", path, input="int main(void) { return 0; }")
    return request.param, path, list_instructions(path)


def test_decoder_agrees_with_objdump(library):
    target, path, lines = library
    dump = get_output(f"{target}-objdump", "-dz", "--no-show-raw-insn", path)
    listing = {int(at, 16): text for at, text in re.findall(r"^ *(\w+):\t(.*)$", dump, re.M)}
    # The table of a signal trampoline begins within the padding before it, on purpose.
    restorer = re.search(r"(\w+) . __restore_rt\n|$", get_output("llvm-nm", path))[1] or "0"
    lines = {address: line for address, line in lines.items()
             if not -1 <= address - int(restorer, 16) < 9}
    wrong = [(hex(address), line, listing.get(address)) for address, line in lines.items()
             if address not in listing or (line.flow == "c") != bool(CALL.match(listing[address]))
             or line.target != "-" and not re.search(rf"\b{line.target}\b", listing[address])]
    assert len(lines) > 100_000 and not wrong, (len(wrong), wrong[:20])


def are_rules_conflicting(row, proved):
    """A register may be both saved and unmodified, and a CFA may have two equivalent rules."""
    (cfa, *slots), (own_cfa, *own_slots) = row.split(","), proved.split(",")
    return cfa[:2] == own_cfa[:2] and cfa != own_cfa or any(
        slot != own and {slot, own}.isdisjoint({"link", "same"})
        for slot, own in zip(slots, own_slots))


# Debian's library for Arm has its tables in another format.
@pytest.mark.parametrize("library", [each for each in TARGETS if each != "arm-linux-gnueabihf"],
                         indirect=True)
def test_derived_rules_agree_with_cfi(library):
    target, path, lines = library
    bare = path.with_name("bare")
    get_output(f"{target}-objcopy", "-R", ".eh_frame", "-R", ".eh_frame_hdr", "-R", ".debug_frame",
               path, bare)
    pairs = {
        address: (lines[address].row, line.proved)
        for address, line in list_instructions(bare).items()
        if address in lines and lines[address].row != "-" and lines[address].proved != "-"}
    proved = {address: pair for address, pair in pairs.items() if pair[1] != "-"}
    wrong = {hex(address): pair for address, pair in proved.items() if are_rules_conflicting(*pair)}
    print(f"{len(proved)} of {len(pairs)} are proved, and {len(wrong)} disagree")
    assert len(proved) > 0.97 * len(pairs) > 10_000
    # The CFI of the library's assembly has a few errors.
    assert len(wrong) < len(proved) / 200, list(wrong.items())[:20]
