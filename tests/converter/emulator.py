"""Runs compiled code in an emulator, and takes a sample at every instruction.

The reference stack is a shadow stack of the executed calls and returns, and of the tail calls that
follow a direct call by direct jumps. The samples hold what docs/format.md specifies: the frame
chain with a link register or the top-of-stack words, or a sparse stack."""
import collections
import re

import unicorn
from unicorn import arm64_const, arm_const, riscv_const, x86_const

from support import encoder
from support.binaries import CONVERTER_TESTS, GCC, build_elf, get_clang_command
from support.encoder import Segment, Session, SparseStack
from support.process import get_output

STACK_LOW, STACK_HIGH = 0x70000000, 0x70010000
Machine = collections.namedtuple("Machine", "arch mode sp fp link frame_register record_at")
RISCV = riscv_const.UC_RISCV_REG_SP, riscv_const.UC_RISCV_REG_S0, riscv_const.UC_RISCV_REG_RA, 8, -2
MACHINES = {
    "x86_64": Machine(unicorn.UC_ARCH_X86, unicorn.UC_MODE_64, x86_const.UC_X86_REG_RSP,
                      x86_const.UC_X86_REG_RBP, None, 6, 0),
    "i386": Machine(unicorn.UC_ARCH_X86, unicorn.UC_MODE_32, x86_const.UC_X86_REG_ESP,
                    x86_const.UC_X86_REG_EBP, None, 5, 0),
    "aarch64": Machine(unicorn.UC_ARCH_ARM64, 0, arm64_const.UC_ARM64_REG_SP,
                       arm64_const.UC_ARM64_REG_X29, arm64_const.UC_ARM64_REG_X30, 29, 0),
    "arm": Machine(unicorn.UC_ARCH_ARM, 0, arm_const.UC_ARM_REG_SP, arm_const.UC_ARM_REG_R11,
                   arm_const.UC_ARM_REG_LR, 11, 0),
    "thumb": Machine(unicorn.UC_ARCH_ARM, unicorn.UC_MODE_THUMB, arm_const.UC_ARM_REG_SP,
                     arm_const.UC_ARM_REG_R7, arm_const.UC_ARM_REG_LR, 7, 0),
    "riscv32": Machine(unicorn.UC_ARCH_RISCV, unicorn.UC_MODE_RISCV32, *RISCV),
    "riscv64": Machine(unicorn.UC_ARCH_RISCV, unicorn.UC_MODE_RISCV64, *RISCV),
}
Step = collections.namedtuple("Step", "address end function sp")
# `tail_callers` is outermost first, or None after an indirect call or jump.
Call = collections.namedtuple("Call", "step tail_callers")
THUNK = re.compile(r"__\w+(Thunk_\w+|_veneer|_from_thumb|_from_arm)")


def list_direct_targets(elf):
    """Returns the function that each direct call or jump names, by the instruction's address."""
    listing = get_output("llvm-objdump", "-d", "--no-show-raw-insn", elf)
    return {int(address, 16): name for address, name in
            re.findall(r"^ *(\w+):\s+[bjc][^*\n]* <([\w.]+)>", listing, re.M)}


class EmulatedRun:
    def __init__(self, elf, machine, chainless=False, sparse=False):
        self.elf, self.machine, self.chainless, self.sparse = elf, machine, chainless, sparse
        flags = encoder.NO_CHAIN * chainless | encoder.SPARSE_STACKS * sparse
        self.session = Session(elf, flags=flags, frame=(
            machine.frame_register, machine.record_at, machine.record_at + 1))
        self.cpu = unicorn.Uc(machine.arch, machine.mode)
        self.cpu.mem_map(0, 0x10000000)
        self.cpu.mem_map(STACK_LOW, STACK_HIGH - STACK_LOW)
        for address, size, offset in elf.segments:
            self.cpu.mem_write(address, elf.bytes[offset:offset + size])
        self.cpu.reg_write(machine.sp, STACK_HIGH - 256 - elf.word * (not machine.link))
        self.shadow, self.segments, self.reference_stacks = [], [], []
        self.previous, self.hung = None, 0
        self.direct_targets, self.inner_calls = list_direct_targets(elf), {}
        self.cpu.hook_add(unicorn.UC_HOOK_CODE, self.handle_instruction)
        self.cpu.emu_start(elf.symbols["entry"][0], 1, count=50_000)
        assert self.hung

    def read_word(self, address):
        return int.from_bytes(self.cpu.mem_read(address, self.elf.word), "little")

    def find_function(self, address):
        return max((self.elf.get_address(name), name) for name in self.elf.symbols
                   if self.elf.get_address(name) <= address)[1]

    def read_frame_chain(self, fp, link):
        chain, size = [], self.elf.word
        while not self.chainless and STACK_LOW + 16 <= fp < STACK_HIGH - 16 and not fp % size:
            at = fp + self.machine.record_at * size
            following, address = self.read_word(at), self.read_word(at + size)
            if not chain and link and STACK_LOW <= address < STACK_HIGH:  # gcc's short record
                following, address = address, link
            chain += [address] * bool(address)
            fp = following if following > fp else 0
        return chain

    def create_fp_segment(self, pc, sp, fp, link):
        segment, word = Segment([pc, *self.read_frame_chain(fp, link)], link=link), self.elf.word
        if link is None:
            words = [self.read_word(sp + index * word) for index in range(8)]
            segment.window = {index: value for index, value in enumerate(words) if value >> 16}
            segment.copies = sum((value == fp) << index for index, value in enumerate(words))
        elif 0 <= fp - sp < 255 * word:
            segment.gap = (fp - sp) // word
        return segment

    def create_sparse_stack(self, pc, sp, fp, link):
        word, (code, size, _) = self.elf.word, self.elf.text
        size = max(size, max(map(sum, self.elf.symbols.values())) - code)  # with other segments
        values = memoryview(self.cpu.mem_read(sp, STACK_HIGH - sp)).cast("IQ"[word // 8])
        words = {sp + index * word: value for index, value in enumerate(values) if value and (
            code <= value <= code + size + 1
            or sp + index * word < value <= STACK_HIGH and not value % word)}
        return SparseStack(pc, sp, STACK_HIGH, words, fp * (sp <= fp <= STACK_HIGH), link or 0)

    def follow_tail_call(self, name):
        """Records the jump from the previous instruction to the start of function `name`."""
        step, tail_callers = self.shadow[-1]
        origin = self.previous.function
        if name.split(".cold")[0] == origin.split(".cold")[0] or THUNK.fullmatch(origin):
            return
        is_direct = self.direct_targets.get(self.previous.address) == name
        self.shadow[-1] = Call(
            step, (*tail_callers, origin) if is_direct and tail_callers is not None else None)

    def update_shadow_stack(self, pc, name, sp, link):
        previous, is_entry = self.previous, pc == self.elf.get_address(name)
        returns_to = self.read_word(sp) if link is None else link & ~(self.elf.arch == encoder.ARM)
        is_call = returns_to == previous.end or (
            self.machine.arch == unicorn.UC_ARCH_RISCV
            and self.cpu.reg_read(riscv_const.UC_RISCV_REG_T0) == previous.end)
        if is_entry and is_call:
            is_direct = self.direct_targets.get(previous.address) == name
            self.shadow.append(Call(previous, () if is_direct else None))
        elif is_entry and returns_to in self.inner_calls:  # an inline retpoline
            self.shadow.append(Call(self.inner_calls.pop(returns_to), None))
        elif self.shadow and sp >= self.shadow[-1].step.sp and (
                pc == self.shadow[-1].step.end
                or "_case_" in previous.function and "_case_" not in name):
            self.shadow.pop()
        elif is_entry and self.shadow:
            self.follow_tail_call(name)
        elif is_call and link is None and pc != previous.end:
            self.inner_calls[previous.end] = previous

    def handle_instruction(self, cpu, pc, size, _):
        sp, fp = cpu.reg_read(self.machine.sp), cpu.reg_read(self.machine.fp)
        link = cpu.reg_read(self.machine.link) if self.machine.link else None
        name = self.find_function(pc)
        if self.previous:
            self.update_shadow_stack(pc, name, sp, link)
        self.previous = Step(pc, pc + size, name, sp)
        self.hung += name == "loop_forever"
        if self.hung > 12:
            cpu.emu_stop()
        if not self.shadow:
            return
        create_segment = self.create_sparse_stack if self.sparse else self.create_fp_segment
        self.segments.append(create_segment(pc, sp, fp, link))
        self.session.add_sample(self.segments[-1])
        callers = [caller for step, tail_callers in self.shadow
                   for caller in (step.function, *(tail_callers or ()))]
        self.reference_stacks.append((pc, (name, *reversed(callers))))


def build_callers(directory, machine, compiler, *flags, source=CONVERTER_TESTS / "callers.c"):
    """Returns `source` as a kernel, and the layout of its frames."""
    layout, command = MACHINES[machine], GCC[machine]
    if compiler == "clang":
        command = get_clang_command(machine)
    elif machine == "arm":
        layout = layout._replace(record_at=-1)
    elf = build_elf(directory / "k", source, "-fno-inline",
                    "-fno-vectorize" if compiler == "clang" else "-fno-ipa-cp", "-Wl,--no-relax",
                    *flags, compiler=command)
    return elf, layout


def is_correct_or_marked(frames, expected):
    """Returns true if `frames` equals `expected`, where a marker matches any frames."""
    pattern = "".join("(.*;)?" if name == "[incomplete]" else re.escape(name + ";")
                      for name in frames)
    return re.fullmatch(pattern, "".join(name + ";" for name in expected))
