"""Symbolizes addresses with binutils and LLVM, and with each of the converter's outputs."""
import bisect
import collections
import json
import re
from pathlib import Path

from support.encoder import Session, in_kernel_mode, in_user_mode
from support.process import get_output

UNKNOWN = "[unknown]"


def demangle_names(names):
    names = list(names)
    # The compiler's own demangler knows every name that its library uses.
    demangler = get_output("gcc", "-print-prog-name=c++filt").strip()
    plain = get_output(demangler, "--no-params", "--no-verbose", input="\n".join(names) + "\n")
    return dict(zip(names, plain.splitlines()))


class Ranges:
    """Names by address. Several may share a range, and a range may lie inside another."""

    def __init__(self, triples):
        names = collections.defaultdict(set)
        for start, end, name in triples:
            names[start, end].add(name)
        self.ranges = sorted((*bounds, found) for bounds, found in names.items())

    def find_names(self, address):
        after = bisect.bisect(self.ranges, address, key=lambda each: each[0])
        inside = [each for each in self.ranges[max(after - 9, 0):after] if address < each[1]]
        return set().union(*(names for start, _, names in inside if start == inside[-1][0]))


def list_code_sections(elf):
    """Returns (name, start, end)."""
    found = re.findall(r"\] (\S+) +\w+ +(\w+) \w+ (\w+) \w+ +\w*X",
                       get_output("readelf", "-SW", elf))
    return [(name, int(start, 16), int(start, 16) + int(size, 16)) for name, start, size in found]


def list_symbols(elf):
    """Returns the symbols that have a size, and the addresses of those that have none."""
    # lld does not set the GNU OS ABI, so readelf prints STT_GNU_IFUNC as a number.
    listing = get_output("readelf", "-sW", elf).replace("<OS specific>: 10", "IFUNC")
    found = re.findall(r"\d+: (\w+) +(\w+) (?:I?FUNC|NOTYPE|OBJECT) +\w+ +\w+ +\d+ ([^\s$]\S*)",
                       listing)
    names = demangle_names(name.split("@")[0] for *_, name in found)
    sized = [(int(start, 16), int(start, 16) + int(size, 0), names[name.split("@")[0]])
             for start, size, name in found if size != "0"]
    return sized, [int(start, 16) for start, size, _ in found if size == "0"]


def list_plt_stubs(elf, objdump="objdump"):
    """Returns each PLT stub's address and name."""
    holders = [f"-j{name}" for name, *_ in list_code_sections(elf) if "plt" in name]
    listing = get_output(objdump, "-d", *holders, elf) if holders else ""
    found = re.findall(r"^(\w+) <(\w[^>]*)@plt>:", listing, re.M)
    names = demangle_names(name for _, name in found)
    return {int(address, 16): names[name] + "@plt" for address, name in found}


def list_fdes(elf):
    found = re.findall(r"FDE cie=\w+ pc=(\w+)\.\.(\w+)", get_output("readelf", "-wfN", elf))
    return [(int(start, 16), int(end, 16)) for start, end in found]


def get_llvm_lines(elf, addresses):
    """Returns (function, file, line) for each address, from the innermost inlined call outwards."""
    answers = [json.loads(line)["Symbol"] for line in get_output(
        "llvm-symbolizer", "--output-style=JSON", "--no-demangle", f"--obj={elf}",
        input="".join(f"{address:#x}\n" for address in addresses)).splitlines()]
    names = demangle_names({frame["FunctionName"] for frames in answers for frame in frames})
    return {address: [(names[frame["FunctionName"]],
                       Path(frame["FileName"]).name if frame["Line"] else "", frame["Line"])
                      for frame in frames] for address, frames in zip(addresses, answers)}


def create_session_at(elf, addresses, base=0, in_kernel=False):
    """Returns a session with a sample at each address, in a thread that is named after it."""
    session = Session(elf, offset=base) if in_kernel else Session(arch=elf.arch, word=elf.word)
    session.add_task(1, "main")
    if not in_kernel:
        session.map_elf(1, f"/{elf.path.name}", elf, base)
    for tid, address in enumerate(addresses, 2):
        session.add_task(1, f"{address:#x}", tid=tid)
        session.add_sample((in_kernel_mode if in_kernel else in_user_mode)(base + address), pid=1,
                           tid=tid)
    return session


def resolve_names(converter, elf, addresses, *options, base=0, in_kernel=False):
    """Returns the name at each address, on which perf, folded stacks and pprof must agree."""
    files = ("-k", elf) if in_kernel else ("--root", elf.path.parent)
    stacks = converter.convert_to_stacks(
        create_session_at(elf, addresses, base, in_kernel).encode(), *files, *options)
    assert len(stacks) == len(addresses)
    return {int(thread, 16): leaf for thread, leaf, *_ in stacks}


def resolve_lines(converter, elf, addresses, *options, base=0):
    """Returns pprof's lines for each address, in the form of get_llvm_lines()."""
    converter.messages = converter.convert_dump(
        create_session_at(elf, addresses, base), "--root", elf.path.parent, "-f", "pprof", *options)
    return {int(thread, 16): [(name, file if line else "", line) for name, file, line in frames[0]]
            for thread, frames, _ in converter.read_pprof().read_samples()}
