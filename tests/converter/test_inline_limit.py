"""Inlined calls beyond the limit are replaced by a marker."""
import pytest

from support.binaries import build_elf
from support.encoder import Session, in_kernel_mode
from support.perf import INCOMPLETE


@pytest.mark.parametrize("depth, outermost", [(255, "level254"), (256, INCOMPLETE)])
def test_omitted_inlined_calls_are_marked(converter, depth, outermost):
    names = [f"level{index}" for index in range(depth)]
    bodies = ['__asm__ volatile(".fill 16, 1, 0x90")', *(f"{name}()" for name in names)]
    elf = build_elf(converter.directory / "k", "".join(
        f"static inline __attribute__((always_inline)) void {name}(void) {{ {body}; }}\n"
        for name, body in zip(names, bodies))
        + f"void entry(void) {{ {bodies[-1]}; }} void kprof_init(void) {{}}", "-O1")
    session = Session(elf)
    session.add_sample(in_kernel_mode(*elf.get_pcs("entry")))
    converter.convert_dump(session, "-k", elf, "-f", "folded", "--inline")
    assert converter.read_folded_stacks() == {("kernel", *names[:254], outermost, "entry"): 1}
