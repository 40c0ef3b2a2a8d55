"""A function that ends in a tail call is restored to the stack where direct jumps prove it."""
import pytest

from converter.emulator import EmulatedRun, build_callers
from converter.test_callers import build_call_chain, create_fp_segment, generate_assembly
from converter.test_unwind_evidence import PRELUDE
from support.encoder import Session
from support.matrix import mark_slow_except

WRAPPERS = PRELUDE + """
FUNCTION void work(long count) { while (count--) sink[0]++; }
FUNCTION void forward(long count) { sink[1]++; work(count); }
FUNCTION void ends_in_tail_call(long count) { sink[2]++; forward(count + 1); }
FUNCTION void ends_in_call(long count) { work(count); sink[3]++; }
void entry(void) { ends_in_tail_call(sink[4] + 39); ends_in_call(sink[4] + 60); loop_forever(); }
"""


@pytest.mark.parametrize("machine, unwind", mark_slow_except(
    [("x86_64", "fp"), ("aarch64", "dwarf")],
    [(machine, unwind) for machine in ("x86_64", "i386", "aarch64", "arm", "riscv64")
     for unwind in ("fp", "dwarf")]))
def test_tail_caller_has_true_inclusive_share(converter, machine, unwind):
    elf, layout = build_callers(converter.directory, machine, "gcc", "-O2",
                                "-fno-omit-frame-pointer", source=WRAPPERS)
    run = EmulatedRun(elf, layout, sparse=unwind == "dwarf")
    stacks = converter.convert_to_stacks(run.session, "-k", elf)
    leaves = [stack[0] for _, stack in run.reference_stacks]
    inclusive = sum(count for stack, count in stacks.items() if "ends_in_tail_call" in stack)
    assert inclusive == leaves.index("ends_in_call") - leaves.index("ends_in_tail_call")
    assert inclusive / stacks.total() == pytest.approx(0.4, abs=0.04)
    assert ("kernel", "work", "forward", "ends_in_tail_call", "entry") in stacks


@pytest.mark.parametrize("functions, expected", [
    ({"first": "jmp second", "second": "jmp middle"}, ["second", "first"]),
    ({"first": "jz second; jmp leaf", "second": "jmp middle"}, ["second", "first"]),
    ({"first": "jz second; jmp middle", "second": "jmp middle"}, ["first"]),
    ({"first": "jz second; jmp third", "second": "jmp middle", "third": "jmp middle"}, ["first"]),
    ({"first": "jz second; jmp *%rax", "second": "jmp middle"}, ["first"]),
    ({"first": "jz second; jmp third", "second": "jmp middle", "third": "jmp *%rax"}, ["first"]),
    ({"first": "jz second; push %rbx; jmp *%rax", "second": "jmp middle"}, ["second", "first"]),
    ({"first": "jmp second", "second": "jz first; jmp middle"}, ["second", "first"]),
    ({"first": "jmp *%rax"}, []),
    ({"first": "jmp __middle_veneer", "__middle_veneer": "jmp middle"}, ["first"]),
    ({"first": "jz first.cold; ret", "first.cold": "jmp middle"}, ["first.cold"]),
    ({"first": "jz first.cold; 1: jmp second", "first.cold": "jmp 1b", "second": "jmp middle"},
     ["second", "first"]),
])
def test_only_proven_frames_are_inserted(converter, functions, expected):
    elf = build_call_chain(converter, more=generate_assembly(*functions.items())
                           + "void first(void); FUNCTION top(void) { first(); sink++; }")
    session = Session(elf)
    for _ in range(2):  # the second finds the result in the cache
        session.add_sample(create_fp_segment(elf, elf.get_return_addresses("middle", "top")))
    converter.convert_dump(session, "-k", elf, "-f", "folded")
    assert converter.read_folded_stacks() == {("kernel", "middle", *expected, "top"): 2}


def test_frame_is_at_last_byte_of_jump_and_is_not_parent_of_cold_part(converter):
    elf = build_call_chain(converter, more=generate_assembly(
        ("first", "jmp second"), ("second", "jz second.cold; ret"),
        ("second.cold", "call middle; ret"))
        + "void first(void); FUNCTION top(void) { first(); sink++; }")
    session, (middle, cold, top) = Session(elf), elf.get_return_addresses(
        "middle", "second.cold", "top")
    session.add_sample(create_fp_segment(elf, [elf.get_address("second")], top))
    session.add_sample(create_fp_segment(elf, [middle, cold, top]))
    converter.convert_dump(session, "-k", elf)
    jump = sum(elf.symbols["first"]) - 1
    assert [sample.addresses for sample in converter.read_samples()] == [
        [elf.get_address("second"), jump, top], [middle, cold, jump, top]]
