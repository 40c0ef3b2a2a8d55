"""Where a stack ends or has a gap: failed call edges, thread entries, traps and missing files."""
import pytest

from converter.test_callers import build_call_chain, create_fp_segment, generate_assembly
from converter.test_sparse_stacks import SP, build_frameless_program, create_sparse_stack
from support import encoder
from support.encoder import CORTEX_M, USER, Segment, Session, SparseStack
from support.paths import AMALGAMATION, HOST_OBJ
from support.perf import INCOMPLETE
from support.process import get_output

SECURE_FP = 64  # a session flag


def unwind_segments(converter, elf, *segments, **options):
    """Returns the stack of each segment, from one conversion."""
    session = Session(elf, **options)
    for segment in segments:
        session.add_sample(segment)
    converter.messages = converter.convert_dump(session, "-k", elf)
    return [sample.stack for sample in converter.read_samples()]


def test_patched_call_keeps_callers_of_sparse_stack(converter):
    elf = build_frameless_program(converter,
                                  more="FUNCTION traced(void) { __asm__(\"nop\"); sink++; }")
    middle, outer, entry, by_pointer = elf.get_return_addresses(
        "middle", "outer", "entry", "by_pointer")
    target = elf.get_address("kprof_init")
    patched = create_sparse_stack(target, middle, outer, entry)
    assert unwind_segments(
        converter, elf, patched, patched,
        create_sparse_stack(target, elf.get_address("traced") + 1, by_pointer),
        create_sparse_stack(target, middle, None, entry),  # a stale address: no frame is above it
    ) == [*[("kprof_init", INCOMPLETE, "middle", "outer", "entry")] * 2,
          ("kprof_init", INCOMPLETE, "traced", "by_pointer"), ("kprof_init", INCOMPLETE)]
    assert unwind_segments(converter, elf, patched) and "patched" in converter.messages
    assert "matches the profiled one" not in converter.messages


def test_patched_call_keeps_caller_of_frameless_leaf(converter):
    elf = build_call_chain(converter, "aarch64")
    middle, *chain = elf.get_return_addresses("middle", "outer", "entry")
    assert unwind_segments(converter, elf, create_fp_segment(
        elf, [elf.get_address("kprof_init"), *chain], middle)) == [
            ("kprof_init", INCOMPLETE, "middle", "outer", "entry")]
    assert "patched" in converter.messages


def test_thread_exit_trampoline_completes_stack(converter):
    """As runtime.goexit, which Go makes the return address of a goroutine's first function."""
    elf = build_call_chain(converter, more=generate_assembly(("exit", "nop; call leaf; nop")))
    pc, root = elf.get_address("outer"), elf.get_address("exit") + 1
    assert unwind_segments(
        converter, elf, create_sparse_stack(pc, root, flags=encoder.CUT),
        create_fp_segment(elf, [pc], root),
        create_fp_segment(elf, [*elf.get_return_addresses("outer"), root])
    ) == [("outer", "exit")] * 3
    assert converter.messages == ""


@pytest.mark.parametrize("vector, prologue, resume, is_trap", [
    ("ret", "addi sp, sp, -16; sd ra, (sp)", "addi sp, sp, 16; mret", True),
    ("addi sp, sp, -16; j begin", "nop", "addi sp, sp, 16; mret", True),
    ("ret", "sd t1, (tp); sd t2, 8(tp)", "unimp", True),
    ("ret", "mv a0, s1", "addi sp, sp, 16; mret", False),
], ids=["fallthrough", "shared-code", "no-return", "new-thread"])
def test_stack_is_complete_at_thread_entry_but_not_at_trap_entry(converter, vector, prologue,
                                                                 resume, is_trap):
    elf = build_call_chain(converter, "riscv64", more=generate_assembly(
        ("vector", vector), ("begin", f"nop; nop; {prologue}; call leaf"), ("resume", resume)))
    pc, link = elf.get_address("leaf"), elf.get_address("resume")
    expected = ("leaf", "begin", *[INCOMPLETE] * is_trap)
    assert unwind_segments(converter, elf, SparseStack(pc, SP, SP + 16, {}, link=link),
                           create_fp_segment(elf, [pc], link)) == [expected] * 2


def test_frame_chain_through_trap_is_marked_unless_it_has_interrupted_pc(converter):
    elf = build_call_chain(converter, more=generate_assembly(("vector", "call middle; iretq")))
    middle, outer, entry, vector = elf.get_return_addresses("middle", "outer", "entry", "vector")
    assert unwind_segments(converter, elf, *[
        create_fp_segment(elf, [middle, vector, entry]),
        create_fp_segment(elf, [middle, vector, outer - 5, entry])] * 2) == [
            ("middle", "vector", INCOMPLETE, "entry"), ("middle", "vector", "outer", "entry")] * 2


HOSTED_PORT = """
#include <signal.h>
#include <stdio.h>
#include <ucontext.h>
#include "kprof.h"
#define FUNCTION __attribute__((noipa)) void
static uintptr_t stack_top;
static volatile int sink;
void kprof_port_describe(struct kprof_host *host)
{ host->cpus = 1, host->clock_hz = 1000, host->tick_us = 1000; }
unsigned kprof_port_cpu(void) { return 0; }
uint64_t kprof_port_clock(void) { static uint64_t now; return now++; }
void kprof_port_write(const char *bytes, size_t length) { fwrite(bytes, 1, length, stdout); }
static void take_sample(int number, siginfo_t *info, void *interrupted)
{
    greg_t *registers = ((ucontext_t *)interrupted)->uc_mcontext.gregs;
    kprof_tick(&(struct kprof_context){
        .pc = registers[REG_RIP], .fp = registers[REG_RBP], .sp = HAS_SP * registers[REG_RSP],
        .stack_low = registers[REG_RSP], .stack_high = stack_top});
}
FUNCTION leaf(void) { __asm__ volatile("int3; nop"); }
FUNCTION handle_signal(int number) { leaf(); sink++; }
FUNCTION send_signal(void) { raise(SIGUSR1); sink++; }
FUNCTION call_leaf(void) { leaf(); sink++; }
FUNCTION run_workload(void) { WORKLOAD(); sink++; }
int main(void)
{
    stack_top = (uintptr_t)__builtin_frame_address(0);
    sigaction(SIGTRAP, &(struct sigaction){.sa_sigaction = take_sample, .sa_flags = SA_SIGINFO}, 0);
    signal(SIGUSR1, handle_signal);
    if (kprof_init(NULL) < 0 || kprof_start(NULL) < 0)
        return 1;
    for (int count = 0; count < 10; count++)
        run_workload();
    kprof_stop();
    return kprof_dump_console(SIZE_MAX, NULL) < 0;
}
"""


@pytest.fixture(scope="module")
def profiler(tmp_path_factory):
    path = tmp_path_factory.mktemp("profiler") / "kprof.o"
    get_output("gcc", "-c", AMALGAMATION / "kprof.c", "-o", path)
    return path


def profile_hosted_port(converter, profiler, workload, has_sp):
    source, program = converter.directory / "port.c", converter.directory / "port"
    source.write_text(HOSTED_PORT)
    get_output("gcc", "-O1", "-static", "-D_GNU_SOURCE", "-fno-omit-frame-pointer",
               "-momit-leaf-frame-pointer", f"-DWORKLOAD={workload}", f"-DHAS_SP={has_sp:d}",
               "-I", AMALGAMATION, source, profiler, "-o", program)
    converter.convert_dump(get_output(program).encode(), "-k", program, "-f", "folded")
    return {stack[1:] for stack in converter.read_folded_stacks()}


def test_signal_frame_in_frame_chain_is_marked(converter, profiler):
    (stack,) = profile_hosted_port(converter, profiler, "send_signal", has_sp=True)
    assert stack[:4] == ("leaf", "handle_signal", "__restore_rt", INCOMPLETE)


def test_port_without_sp_marks_caller_of_frameless_leaf(converter, profiler):
    assert profile_hosted_port(converter, profiler, "call_leaf", has_sp=False) == {
        ("leaf", INCOMPLETE, "run_workload", "main")}


@pytest.mark.parametrize("is_portable", [True, False])
def test_conversion_without_elf_file_marks_leaf_caller(converter, is_portable):
    pc, caller, outer, marker = 0x400100, 0x400200, 0x400300, None
    cases = [(Segment([pc, outer], USER, window={0: caller}), [pc, marker, outer]),
             (Segment([pc], USER, window={}), [pc, marker]),
             (Segment([pc, outer], USER, link=caller), [pc, marker, outer]),
             (Segment([pc, caller, outer], USER, link=caller), [pc, caller, outer]),
             (Segment([caller, outer], USER | encoder.AT_CALL), [caller, outer]),
             (Segment([pc, outer], USER), [pc, outer])]
    session = Session()
    session.add_task(5, "app")
    for segment, _ in cases:
        session.add_sample(segment, pid=5)
    converter.convert_dump(session)
    if is_portable:
        assert not converter.run_command(HOST_OBJ / "tests/convert_fd", converter.dump,
                                         converter.out).returncode
    assert [[address if address in (pc, caller, outer) else marker for address in sample.addresses]
            for sample in converter.read_samples(quiet=False)] == [frames for _, frames in cases]


def build_armv8m(converter):
    return build_call_chain(converter, "thumb", "-O1", "-mcpu=cortex-m33", "-mfloat-abi=soft",
                            "-mcmse", "-Wl,--section-start=.gnu.sgstubs=0x100000",
                            more="__attribute__((cmse_nonsecure_entry)) FUNCTION service(void) {}")


@pytest.mark.parametrize("flags", [0, SECURE_FP])
def test_armv8m_exception_frame_sizes(converter, flags):
    elf = build_armv8m(converter)
    middle, outer = (address + 1 for address in elf.get_return_addresses("middle", "outer"))
    secure_fp_size = 168 if flags else 104
    segments = [
        SparseStack(elf.get_address("kprof_init"), SP, SP + start + size + 8, {
            SP + start + 20: middle, SP + start + 24: elf.get_address("leaf"),
            SP + start + 28: 0x01000000, SP + start + size + 4: outer}, link=exc_return)
        for exc_return, start, size in [
            (0xFFFFFFB8, 0, 32), (0xFFFFFFA8, 0, 104), (0xFFFFFFF9, 0, 32), (0xFFFFFFD9, 40, 32),
            (0xFFFFFFE9, 0, secure_fp_size), (0xFFFFFFC9, 40, secure_fp_size)]]
    assert unwind_segments(converter, elf, *segments, flags=CORTEX_M | flags) == [
        ("kprof_init", "leaf", "middle", "outer")] * 6


def test_armv8m_stack_ends_at_security_boundary(converter):
    """The stack has what resembles an exception frame, but the true one is on another stack."""
    elf = build_armv8m(converter)
    (by_pointer,) = elf.get_return_addresses("by_pointer")
    words = {SP + 24: elf.get_address("leaf"), SP + 28: 0x01000000}
    cases = [("kprof_init", 0xFFFFFFB9), ("kprof_init", 0xFFFFFFF8), ("kprof_init", 0xFEFFFFFF),
             ("__acle_se_service", by_pointer)]
    assert unwind_segments(
        converter, elf,
        *(SparseStack(elf.get_address(name), SP, SP + 32, words, link=link)
          for name, link in cases), flags=CORTEX_M) == [(name, INCOMPLETE) for name, _ in cases]
    assert "security state" in converter.messages
