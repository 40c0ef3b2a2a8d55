"""Kernels with no profiler, sampled through QEMU's GDB server."""

import re
import signal

import pytest

from attach.targets import (BOARDS, HEAVY, build_kernel, find_unexpected_stacks, get_heavy_share,
                            has_min_samples, read_stacks, run_attach, run_converter,
                            sample_until_condition, start_attach, start_qemu, wait_for_exit,
                            wait_for_stacks)
from support.guest import Machine
from support.process import run_command

QUICK = {"x86_64": False, "aarch64": True, "riscv64": False, "cortex-m": True}
CASES = [pytest.param(board, tcp, marks=[] if QUICK.get(board) == tcp else pytest.mark.slow,
                      id=f"{board}-{'loopback' if tcp else 'socket'}")
         for board in BOARDS for tcp in (False, True)]


@pytest.mark.parametrize("board, tcp", CASES)
def test_shares_are_correct_and_stacks_complete(tmp_path, board, tcp):
    """Random error shrinks with more samples; a bias does not."""
    def has_converged(found):
        return (found.total() >= 1500 and abs(get_heavy_share(found) - 75) < 1.5
                or found.total() >= 30000)

    kernel = build_kernel(board, tmp_path / "kernel")
    with start_qemu(board, kernel, tcp=tcp) as target:
        found, _ = sample_until_condition(target.address, kernel, tmp_path / "dump", has_converged,
                                          "-F", "max")
        assert target.monitor.is_running()
    print(board, found.total(), get_heavy_share(found))
    assert abs(get_heavy_share(found) - 75) < 3
    assert not find_unexpected_stacks(found)


def test_perf_reads_samples_of_every_cpu(tmp_path):
    machine = Machine("riscv64", tmp_path)
    machine.kernel = build_kernel("riscv64", tmp_path / "kernel", build_id=True)
    machine.root = machine.bin
    with start_qemu("riscv64", machine.kernel, "-smp", "3") as target:
        _, messages = sample_until_condition(
            target.address, machine.kernel, machine.out / "dump", has_min_samples(300))
    profile = machine.convert_dump()
    samples = profile.read_samples()
    assert profile.warnings == ""
    assert re.search(rf"{len(samples)} samples of 3 CPUs.* was halted for [\d.]+% of", messages)
    by_cpu = [[each for each in samples if each.cpu == cpu] for cpu in range(3)]
    assert len(by_cpu[0]) == len(by_cpu[1]) == len(by_cpu[2])
    assert HEAVY[::-1] in {each.stack for each in by_cpu[0]}
    assert {each.leaf for each in by_cpu[2]} <= {"parked", "start"}
    times = [each.time for each in by_cpu[0]]
    assert times == sorted(times) and {each.period for each in samples} == {4000000}


@pytest.mark.parametrize("build_id", [False, True])
def test_relocated_kernel_is_located(tmp_path, build_id):
    machine = Machine("aarch64", tmp_path)
    machine.kernel = kernel = build_kernel("aarch64", tmp_path / "kernel", build_id=build_id)
    machine.root = machine.bin
    run_command("aarch64-linux-gnu-objcopy", "-O", "binary", kernel, tmp_path / "image")
    loader = f"loader,file={tmp_path}/image,addr=0x41234000,cpu-num=0"
    with start_qemu("aarch64", None, "-device", loader) as target:
        found, messages = sample_until_condition(
            target.address, kernel, machine.out / "dump", has_min_samples(100))
    assert "runs at 0x41234000, and was linked for 0x40200000" in messages
    assert not find_unexpected_stacks(found)
    heavy = next(each for each in machine.convert_dump().read_samples()
                 if each.stack == HEAVY[::-1])
    assert heavy.frames[0].address >> 12 == 0x41234


def test_boot_is_sampled_and_target_stays_halted(tmp_path):
    kernel = build_kernel("x86_64", tmp_path / "kernel")
    with start_qemu("x86_64", kernel, "-S") as target:
        found, messages = sample_until_condition(
            target.address, kernel, tmp_path / "dump", lambda found: found[("kernel", *HEAVY)])
        assert not target.monitor.is_running()
    assert "left halted, its state before the connection" in messages
    assert {stack[1] for stack in find_unexpected_stacks(found)} <= {"start", "[incomplete]"}


@pytest.mark.parametrize("depth, marker", [(200, "start"), (300, "[truncated]")])
def test_deep_stack_is_complete_or_truncated(tmp_path, depth, marker):
    kernel = build_kernel("riscv32", tmp_path / "kernel", f"-DDEPTH={depth}")
    with start_qemu("riscv32", kernel) as target:
        found, _ = sample_until_condition(
            target.address, kernel, tmp_path / "dump",
            lambda found: get_heavy_share(found) and found.total() > 30)
    (stack,) = (stack for stack in found if stack[-1] == "run_heavy_loop")
    assert (stack[1], stack.count("recurse_to_leaf")) == (marker, min(depth, 256))


@pytest.mark.parametrize("stale, returns, outermost", [
    ("li ra, 0x70000000", 1, "enter_by_jump"),  # unmapped, like a user program's address
    ("lla ra, .Lcalled_work", 0, "enter_by_jump"),  # left by an earlier call
    ("li ra, 0x1000", 1,
     "[incomplete]"),  # in the boot ROM: code outside the ELF file, like a module
])
def test_stale_link_register_ends_or_marks_stack(tmp_path, stale, returns, outermost):
    kernel = build_kernel("riscv64", tmp_path / "kernel", f"-DSTALE_RA={stale}",
                          f"-DENTERED_RETURNS={returns}")
    with start_qemu("riscv64", kernel) as target:
        found, _ = sample_until_condition(target.address, kernel, tmp_path / "dump",
                                          has_min_samples(20))
    assert {stack[1] for stack in found if "run_workload" in stack} == {outermost}


def test_unaligned_stack_pointer_unwinds(tmp_path):
    kernel = build_kernel("x86_64", tmp_path / "kernel", "-DWITHIN_A_WORD")
    with start_qemu("x86_64", kernel) as target:
        found, _ = sample_until_condition(target.address, kernel, tmp_path / "dump",
                                          get_heavy_share)
    assert not find_unexpected_stacks(found)


def test_rebuilt_kernel_is_rejected(tmp_path):
    kernel = build_kernel("cortex-m", tmp_path / "kernel")
    with start_qemu("cortex-m", kernel) as target, open(tmp_path / "dump", "wb") as dump:
        run_attach(target.address, kernel, "--duration", " 0.3 s", "-F", "max", "-o", "-",
                   stdout=dump)
    assert not find_unexpected_stacks(read_stacks(tmp_path / "dump", kernel))
    result = run_converter(tmp_path / "dump",
                           build_kernel("cortex-m", tmp_path / "other", "-DREBUILT"), "--summary")
    assert result.returncode == 1 and "rebuilt" in result.stderr


def test_top_prints_tables_without_terminal(tmp_path):
    kernel = build_kernel("cortex-m", tmp_path / "kernel")
    with start_qemu("cortex-m", kernel) as target:
        process = start_attach(target.address, kernel, "--top", "-o", tmp_path / "dump")
        wait_for_stacks(process, tmp_path / "dump", kernel, has_min_samples(200))
        process.send_signal(signal.SIGINT)
        last = process.stdout.read().split("\n\n")[-2]
        wait_for_exit(process)
    found = read_stacks(tmp_path / "dump", kernel)
    rows = {name: (own, total)
            for own, total, name in re.findall(r"([\d.]+)% +([\d.]+)% +kernel +\[k\] (\w+)", last)}
    assert f"{found.total()} samples of cpu-clock; shares are of the whole run" in last
    assert "\x1b" not in last
    for name in ("run_heavy_loop", "run_light_loop", "recurse_to_leaf", "run_workload"):
        own = sum(count for stack, count in found.items() if stack[-1] == name)
        total = sum(count for stack, count in found.items() if name in stack)
        assert [float(share) for share in rows[name]] == pytest.approx(
            [100 * own / found.total(), 100 * total / found.total()], abs=0.006)
