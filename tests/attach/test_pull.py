"""--pull, compared with kpdata and with a full memory image."""

import os
import re
import signal

import pytest

from attach.proxy import find_write_requests, start_proxy
from attach.targets import (assert_error_line, build_kernel, read_stacks, run_attach, run_converter,
                            sample_until_condition, start_attach, start_qemu, start_reference_os,
                            wait_for_exit, wait_until_resumed)
from support.guest import create_work_machine, parse_kpstat, write_kpctl
from support.perf import count_leaves, parse_folded
from support.process import run_make, wait_until
from support.qemu import select_qemu_that_reports_halts

SAVE = write_kpctl("stop"), "cp /prof/kpdata /host/dump"


@pytest.fixture
def x86(tmp_path):
    return create_work_machine("x86_64", tmp_path)


def pull_profile(machine, server, **options):
    return run_attach(server.address, machine.kernel, "--pull", "-o", machine.out / "pulled",
                      **options)


def start_continuous_pull(machine, guest):
    """Starts a session with no timer, and returns once kprof-attach has written its metadata."""
    guest.run_script(write_kpctl("timer all off", "timer period 100", "start collect"))
    process = start_attach(guest.address, machine.kernel, "--pull", "--duration", "1000", "-o",
                           machine.out / "pulled", preexec_fn=os.setpgrp)
    wait_until(lambda: (machine.out / "pulled").exists() and
               (machine.out / "pulled").stat().st_size or process.poll() is not None)
    return process


def parse_counts(messages):
    return tuple(map(int, re.search(r"(\d+) samples?, (\d+) gone unseen", messages).groups()))


def test_pull_equals_kpdata_with_bounded_reads(arch, tmp_path):
    machine = create_work_machine(arch, tmp_path)
    with start_reference_os(machine, "--icount", "--smp", "2") as guest:
        assert_error_line(pull_profile(machine, guest, status=1), "has no profile")
        guest.run_script(write_kpctl("timer period 50", "offcpu on", "start"), "demo 40",
                         write_kpctl("stop"), write_kpctl("unwind dwarf", "start"), "work family 5",
                         *SAVE)
        with start_proxy(guest) as watched:
            messages = pull_profile(machine, watched)
        assert wait_until_resumed(guest)
    expected = machine.convert_dump().read_samples()
    assert machine.convert_dump("pulled").read_samples() == expected
    assert parse_counts(messages) == (len(expected), 0) and len(expected) > 1000
    read = sum(int(text.split(b",")[1], 16) for text in watched.requests if text[:1] == b"m")
    assert read < 2 * (machine.out / "dump").stat().st_size + 50000
    assert not find_write_requests(watched.requests)


def test_pull_follows_running_session(x86):
    with start_reference_os(x86, "--icount") as guest:
        process = start_continuous_pull(x86, guest)
        guest.run_script(write_kpctl("timer all on"), "demo 300", *SAVE)
        process.terminate()
        messages = wait_for_exit(process)
    expected = x86.convert_dump().read_samples()
    assert x86.convert_dump("pulled").read_samples() == expected
    assert parse_counts(messages) == (len(expected), 0) and len(expected) > 2500


def test_pull_counts_consumed_samples_as_missed(x86):
    with start_reference_os(x86, "--icount") as guest:
        process = start_continuous_pull(x86, guest)
        process.send_signal(signal.SIGTSTP)
        os.waitpid(process.pid, os.WUNTRACED)
        taken = parse_kpstat(guest.run_script(
            write_kpctl("timer all on"), "demo 50", write_kpctl("stop"), "cat /prof/kpstat",
            "cp /prof/kppipe /dev/null"))["taken"]
        process.send_signal(signal.SIGCONT)
        process.terminate()
        assert parse_counts(wait_for_exit(process)) == (0, taken) and taken > 400


@pytest.mark.parametrize("machine_arch, leaf", [
    ("x86_64", "spin_hung"), pytest.param("aarch64", "spin_hung", marks=pytest.mark.slow),
    ("aarch64", "run_loop"), pytest.param("x86_64", "run_loop", marks=pytest.mark.slow)])
def test_pull_from_halted_kernel_equals_memory_image(tmp_path, monkeypatch, machine_arch, leaf):
    """The kernel has hung, or is in user mode."""
    def has_enough_samples():
        pull_profile(machine, guest)
        found = parse_folded(
            run_converter(machine.out / "pulled", machine.kernel, "--root", machine.bin, "-f",
                          "folded").stdout)
        return sum(count for stack, count in found.items() if stack[-1] == leaf) > 50

    def is_halted_outside_lock():
        guest.monitor.execute_command("cont")
        guest.monitor.execute_command("stop")
        return "holds the profiler's lock" not in pull_profile(machine, guest)

    select_qemu_that_reports_halts(monkeypatch)
    machine = create_work_machine(machine_arch, tmp_path)
    command = {"spin_hung": "kwork hang", "run_loop": "work loop 1000000000"}[leaf]
    with start_reference_os(machine, "--icount") as guest:
        guest.send_input(f"{write_kpctl('timer source nmi', 'start')}; echo ready; {command}")
        wait_until(has_enough_samples)
        wait_until(is_halted_outside_lock)
        assert not guest.monitor.is_running()
        guest.monitor.execute_command("dump-guest-memory", paging=False,
                                      protocol=f"file:{machine.out}/image")
    pulled = machine.convert_dump("pulled").read_samples()
    assert pulled == machine.convert_dump("image").read_samples()
    assert count_leaves(pulled)[leaf] > 50
    (machine.out / "image").unlink()


def test_pull_rejects_kernel_without_kprof(tmp_path, x86):
    plain = build_kernel("x86_64", tmp_path / "plain")
    with start_qemu("x86_64", plain) as target:
        assert_error_line(
            run_attach(target.address, plain, "--pull", "-o", tmp_path / "dump", status=1),
            "it has no kprof")
        assert_error_line(pull_profile(x86, target, status=1), "is not the kernel that")
        assert wait_until_resumed(target)


def test_halt_sampling_unwinds_given_user_program(arch, tmp_path):
    machine = create_work_machine(arch, tmp_path)
    files = "--root", machine.root, "--root", machine.bin
    with start_reference_os(machine) as guest:
        guest.send_input("echo ready; work split 1000000000")
        named, _ = sample_until_condition(
            guest.address, machine.kernel, tmp_path / "named", lambda found: found[
                ("work", "_start", "start_program", "main", "run_minor")], files=files)
        unnamed, messages = sample_until_condition(
            guest.address, machine.kernel, tmp_path / "unnamed",
            lambda found: any(stack[0] == "user" for stack in found))
    assert {stack[1] for stack in named if stack[-1] in ("run_major", "run_minor")} == {"_start"}
    assert "pass it with --program or --root" in messages
    assert not any("run_major" in stack for stack in unnamed)


def test_continuous_pull_is_subset_of_stream(tmp_path):
    kernel = tmp_path / "kernel.elf"
    run_make(f"CORTEX_OBJ={tmp_path}", kernel)
    with start_qemu("cortex-m", kernel, "-S", "-no-reboot", "-icount", "shift=5,sleep=off",
                    "-serial", f"file:{tmp_path}/uart") as target:
        process = start_attach(target.address, kernel, "--pull", "--duration", "1000", "-F", "max",
                               "-o", tmp_path / "pulled")
        messages = wait_for_exit(process)
    pulled, streamed = (read_stacks(tmp_path / name, kernel) for name in ("pulled", "uart"))
    assert pulled.total() > 0 and pulled <= streamed
    kept = sum(count for stack, count in pulled.items() if stack[-1] != "[missed ticks]")
    assert parse_counts(messages)[0] == kept and sum(parse_counts(messages)) <= streamed.total()
