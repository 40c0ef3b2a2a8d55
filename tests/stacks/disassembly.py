"""Which calls an x86-64 or AArch64 program can make, from objdump's text and nothing else.

It reads no unwind table and shares no code with the converter. The program must have its symbols
and be linked at a fixed address.
"""

import bisect
import collections
import functools
import re

from bench.programs.build import run_build_command

ANYWHERE = "any function whose address is taken"
LABEL = re.compile(r"([0-9a-f]+) <(.*)>:$")
INSTRUCTION = re.compile(r" *([0-9a-f]+):\t([0-9a-f ]+)\t"
                         r"(?:(?:notrack|bnd|repz|addr32|data16|cs) +)*(\S+)\s*(.*)")
TARGET = re.compile(r"(?:^|, )([0-9a-f]+) <")
CALLS = {"call", "bl", "blr"}
JUMP = re.compile(r"j\w+|b|br|b\.\w+|[ct]bn?z")
NO_FALLTHROUGH = {"jmp", "b", "br", "ret", "ud2", "udf", "brk", "hlt", "iretq", "sysretq", "eret"}
PADDING = re.compile(r"nop\w*|int3|xchg|\.inst|\.word")
Instruction = collections.namedtuple("Instruction", "address end name operands")


class Disassembly:
    def __init__(self, arch, path):
        self.objdump = functools.partial(run_build_command, f"{arch}-linux-gnu-objdump", path)
        self.names = {}  # by start address, which identifies a function
        bodies = collections.defaultdict(list)
        for line in self.objdump("-d", "-w").splitlines():
            if found := INSTRUCTION.match(line):
                address, size = int(found[1], 16), len(found[2].replace(" ", "")) // 2
                bodies[next(reversed(self.names))].append(
                    Instruction(address, address + size, found[3], found[4]))
            elif found := LABEL.match(line):
                self.names[int(found[1], 16)] = found[2]
        self.starts = sorted(bodies)
        self.ends = {start: body[-1].end for start, body in bodies.items()}
        self.code_ends = set()  # as ends, but before a function's padding
        self.callees = {}  # by return address
        self.tail_callees = {}  # by the last byte of a direct jump to another function
        self.jumps = collections.defaultdict(
            set)  # the functions that each one jumps or falls through to
        constants = set(self.read_data_words())
        for start, body in bodies.items():
            self.read_transfers(start, body)
            constants.update(list_constants(body))
        self.jumps[ANYWHERE] = constants & bodies.keys()
        self.join_cold_parts()
        self.find_reachable_instructions = functools.cache(self.find_reachable_instructions)

    def read_data_words(self):
        sections = re.findall(r"^ *\d+ (\S+).*ALLOC, LOAD.*DATA", self.objdump("-h", "-w"), re.M)
        listing = self.objdump("-s", *(f"-j{name}" for name in sections if "eh_frame" not in name))
        for row in re.findall(r"^ [0-9a-f]+ ([0-9a-f ]{35})", listing, re.M):
            data = bytes.fromhex(row)
            yield from (int.from_bytes(data[at:at + 8], "little") for at in (0, 8))

    def read_transfers(self, start, body):
        for previous, each in zip([body[0], *body], body):
            direct = not each.operands.startswith("*") and TARGET.search(each.operands)
            target = self.find_function(int(direct[1], 16)) if direct else ANYWHERE
            if each.name in CALLS:
                self.callees[each.end] = target
            elif JUMP.fullmatch(each.name) and (direct or not is_switch(previous, each)):
                self.jumps[start].add(target)
                if direct and target != start:
                    self.tail_callees[each.end - 1] = target
        last = next((each for each in reversed(body) if not PADDING.fullmatch(each.name)), None)
        self.code_ends.add(last and last.end)
        if not last or last.name not in NO_FALLTHROUGH | CALLS:
            self.jumps[start].add(self.find_function(body[-1].end))

    def join_cold_parts(self):
        """A switch's table can lead into a function's cold part, where no jump shows it."""
        cold = {name.split(".cold")[0]: start for start, name in self.names.items()
                if ".cold" in name}
        for start, name in self.names.items():
            if name in cold:
                self.jumps[start].add(cold[name])

    def find_function(self, address):
        start = self.starts[bisect.bisect(self.starts, address) - 1]
        return start if start <= address < self.ends[start] else None

    def find_reachable_instructions(self, function):
        """The functions that can be running after a call of this one, with no further call."""
        found, waiting = {function}, [function]
        while waiting:
            fresh = self.jumps[waiting.pop()] - found
            found |= fresh
            waiting += fresh
        return found

    def get_return_address(self, frame):
        """The converter moves one back by a byte if it lies just past its function."""
        return frame + 1 if frame + 1 in self.callees and frame + 1 in self.code_ends else frame

    def can_call(self, return_address, function):
        return (function is not None and return_address in self.callees and
                function in self.find_reachable_instructions(self.callees[return_address]))

    def get_hot_name(self, function):
        """The name of a function, or of the one whose cold part it is."""
        return self.names.get(function, "").split(".cold")[0]

    def can_tail_call(self, frame, function):
        """Whether `frame` is the last byte of a jump that leads to `function`, from another one."""
        return (function in self.find_reachable_instructions(self.tail_callees[frame]) and
                self.get_hot_name(self.find_function(frame)) != self.get_hot_name(function))

    def is_entry_required(self, frame, function, callee):
        """Whether the call or jump at `frame` leads to `callee` only through `function`."""
        name = self.get_hot_name(function)
        if frame not in self.tail_callees:
            return self.get_hot_name(self.callees.get(frame)) == name
        origin = self.find_function(frame)
        others = [target for target in self.jumps[origin] if target != ANYWHERE
                  and self.get_hot_name(target) not in (name, self.get_hot_name(origin))]
        return self.get_hot_name(self.tail_callees[frame]) == name and callee not in others

    def remove_tail_call_frames(self, frames):
        """Returns perf's `frames` without each one at a jump that leads to the preceding one."""
        return frames[:1] + [
            frame for callee, frame in zip(frames, frames[1:])
            if not (frame.address in self.tail_callees
                    and self.can_tail_call(frame.address, self.find_function(callee.address)))]

    def describe_address(self, address):
        start = self.find_function(address)
        return hex(address) if start is None else f"{self.names[start]}+{address - start:#x}"


def is_switch(previous, jump):
    """Whether an indirect jump's address was just summed, or is read from a fixed table."""
    register = jump.operands.lstrip("*")
    return "(,%" in jump.operands or (
        previous.name == "add" and register in re.split(r", ?", previous.operands))


def list_constants(body):
    """Every address that the instructions might compute, and some that they do not."""
    pages, offsets = set(), set()
    for each in body:
        if each.name == "adrp":
            pages.add(int(TARGET.search(each.operands)[1], 16))
        elif each.name == "add" and (offset := re.search(r"#0x([0-9a-f]+)$", each.operands)):
            offsets.add(int(offset[1], 16))
        elif each.name == "adr":
            yield int(TARGET.search(each.operands)[1], 16)
        else:
            yield from (int(number, 16)
                        for number in re.findall(r"(?:\$0x|# )([0-9a-f]+)", each.operands))
    yield from (page + offset for page in pages for offset in offsets)
