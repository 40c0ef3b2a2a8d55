"""A frame with no unwind rule may have no frame record, so the chain may skip its caller."""
import pytest

from converter.test_callers import build_call_chain, create_fp_segment, generate_assembly
from support.encoder import Session
from support.perf import INCOMPLETE

# The variable adjustment of the stack pointer leaves `stub` without a rule at its call.
STUBS = {"x86_64": "sub %rdi, %rsp; call middle; add %rdi, %rsp; ret",
         "aarch64": "sub sp, sp, x19; bl middle; add sp, sp, x19; ret"}


@pytest.mark.parametrize("machine", STUBS)
def test_caller_of_frame_without_rule_needs_direct_call(converter, machine):
    elf = build_call_chain(
        converter, machine, "-fno-omit-frame-pointer",
        more=generate_assembly(("stub", STUBS[machine]))
        + "void stub(void); FUNCTION call_stub(void) { stub(); sink++; }")
    session = Session(elf, frame=(11, 0, 1))
    for callers in [["by_pointer"], ["call_stub"], []] * 3:  # repeats use the edge cache
        session.add_sample(
            create_fp_segment(elf, elf.get_return_addresses("middle", "stub", *callers)))
    assert converter.convert_to_stacks(session, "-k", elf) == {
        ("kernel", "middle", "stub", INCOMPLETE, "by_pointer"): 3,
        ("kernel", "middle", "stub", "call_stub"): 3,
        ("kernel", "middle", "stub", INCOMPLETE): 3}
