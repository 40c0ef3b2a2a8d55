"""Halt-mode sampling of Secure code on Armv8-M, whose frame size depends on FPCCR.TS."""
import pytest

from attach.targets import has_min_samples, sample_until_condition, start_qemu
from support.matrix import mark_slow_except
from support.process import get_output

FIRMWARE = """
#define FUNCTION __attribute__((noipa)) void
volatile float sink;
FUNCTION handle_supervisor_call(void) { for (;;) sink++; }
FUNCTION call_supervisor(void) { sink++; __asm__ volatile("svc 0"); }
FUNCTION run_workload(void) { call_supervisor(); sink++; }
FUNCTION reset(void)
{
    *(volatile unsigned *)0xe000ed88 = 0xf << 20; /* CPACR */
    *(volatile unsigned *)0xe000ef34 |= HAS_SECURE_FP << 26; /* FPCCR.TS */
    for (;;)
        run_workload();
}
__attribute__((section(".vectors"))) void *const vectors[16] = {
    (void *)0x38004000, reset, [11] = handle_supervisor_call};
"""


@pytest.mark.parametrize("has_secure_fp", mark_slow_except([True], [True, False]))
def test_secure_floating_point_frame_unwinds(tmp_path, has_secure_fp):
    source, kernel = tmp_path / "firmware.c", tmp_path / "firmware"
    source.write_text(FIRMWARE)
    get_output("arm-none-eabi-gcc", "-g", "-O1", "-mcpu=cortex-m33", "-mfloat-abi=hard",
               "-nostdlib", f"-DHAS_SECURE_FP={has_secure_fp:d}", source, "-o", kernel,
               "-Wl,-ereset,--section-start=.vectors=0x10000000,-Ttext=0x10000100,-Tbss=0x38000000")
    with start_qemu("cortex-m", kernel, "-M", "mps2-an505") as target:
        stacks, _ = sample_until_condition(target.address, kernel, tmp_path / "dump",
                                           has_min_samples(20))
    assert stacks.most_common(1)[0][0] == (
        "firmware", "reset", "run_workload", "call_supervisor", "handle_supervisor_call")
