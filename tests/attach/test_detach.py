"""However kprof-attach exits, the target's run state is restored and the dump is valid."""

import os
import resource
import signal
import socket
import subprocess

import pytest

from attach.targets import (assert_error_line, build_kernel, has_min_samples, read_stacks,
                            run_attach, start_attach, start_qemu, wait_for_exit, wait_for_stacks,
                            wait_until_resumed)
from support.process import wait_until
from support.qemu import select_qemu_that_reports_halts

BOARD = "cortex-m"


@pytest.fixture(scope="module")
def kernel(tmp_path_factory):
    return build_kernel(BOARD, tmp_path_factory.mktemp("attach") / "kernel")


def start_sampling(target, kernel, dump, *flags, **options):
    process = start_attach(target.address, kernel, "-F", "max", "-o", dump, *flags, **options)
    wait_for_stacks(process, dump, kernel, has_min_samples(20))
    return process


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGKILL,
                                    signal.SIGSEGV], ids=lambda number: number.name)
def test_signal_resumes_target_and_saves_dump(tmp_path, kernel, number):
    with start_qemu(BOARD, kernel) as target:
        process = start_sampling(target, kernel, tmp_path / "dump", start_new_session=True,
                                 cwd=tmp_path)
        os.killpg(process.pid, number)
        wait_for_exit(process, -number if number in (signal.SIGKILL, signal.SIGSEGV) else 0)
        assert wait_until_resumed(target)
    assert read_stacks(tmp_path / "dump", kernel).total() >= 20


def test_sigkill_during_halt_resumes_target(tmp_path, kernel):
    def is_suspended_with_target_halted():
        process.send_signal(signal.SIGCONT)
        wait_until(target.monitor.is_running)
        process.send_signal(signal.SIGSTOP)
        os.waitpid(process.pid, os.WUNTRACED)
        return not any(target.monitor.is_running() for _ in range(20))

    with start_qemu(BOARD, kernel) as target:
        process = start_sampling(target, kernel, tmp_path / "dump")
        wait_until(is_suspended_with_target_halted)
        process.kill()
        wait_for_exit(process, -signal.SIGKILL)
        assert wait_until_resumed(target)


def test_sigtstp_resumes_target_first(tmp_path, kernel):
    with start_qemu(BOARD, kernel) as target:
        process = start_sampling(target, kernel, tmp_path / "dump", preexec_fn=os.setpgrp)
        for _ in range(10):
            process.send_signal(signal.SIGTSTP)
            os.waitpid(process.pid, os.WUNTRACED)
            assert wait_until(target.monitor.is_running)
            process.send_signal(signal.SIGCONT)
        process.terminate()
        wait_for_exit(process)


def test_halted_target_stays_halted(tmp_path, kernel, monkeypatch):
    select_qemu_that_reports_halts(monkeypatch)
    with start_qemu(BOARD, kernel) as target:
        target.monitor.execute_command("stop")
        process = start_sampling(target, kernel, tmp_path / "dump")
        process.terminate()
        assert "left halted" in wait_for_exit(process)
        assert not target.monitor.is_running()


def test_full_disk_keeps_saved_samples(tmp_path, kernel):
    def limit_open_files():
        resource.setrlimit(resource.RLIMIT_FSIZE, (6000, 6000))

    with start_qemu(BOARD, kernel) as target:
        errors = run_attach(target.address, kernel, "-o", tmp_path / "dump", "-F", "500", status=1,
                            preexec_fn=limit_open_files)
        assert wait_until_resumed(target)
        assert_error_line(run_attach(target.address, kernel, "-o", "/dev/full", status=1),
                          "No space left")
        assert wait_until_resumed(target)
    assert_error_line(errors, "cannot write")
    assert f"has the {read_stacks(tmp_path / 'dump', kernel).total()} sample" in errors


def test_broken_pipe_resumes_target(kernel):
    with start_qemu(BOARD, kernel) as target:
        process = subprocess.Popen(["true"], stdin=subprocess.PIPE)
        process.wait()
        assert_error_line(
            run_attach(target.address, kernel, "-o", "-", stdout=process.stdin, status=1),
            "Broken pipe")
        assert wait_until_resumed(target)


@pytest.mark.parametrize("tcp", [False, pytest.param(True, marks=pytest.mark.slow)])
def test_busy_server_leaves_target_running(tmp_path, kernel, tcp):
    with start_qemu(BOARD, kernel, tcp=tcp) as target:
        with socket.socket(socket.AF_INET if tcp else socket.AF_UNIX) as debugger:
            host, _, port = target.address.partition(":")
            debugger.connect((host, int(port)) if tcp else host)
            wait_until(lambda: not target.monitor.is_running())
            assert_error_line(run_attach(target.address, kernel, "-o", tmp_path / "dump", status=1),
                              "busy")
        # The debugger left the target halted, so only the queued connection can resume it.
        assert wait_until_resumed(target)
    assert not (tmp_path / "dump").exists()


def test_server_timeout_resumes_target(tmp_path, kernel):
    with start_qemu(BOARD, kernel) as target:
        process = start_sampling(target, kernel, tmp_path / "dump")
        os.kill(target.pid, signal.SIGSTOP)
        try:
            assert_error_line(wait_for_exit(process, 1), "timed out")
        finally:
            os.kill(target.pid, signal.SIGCONT)
        assert wait_until_resumed(target)
    assert read_stacks(tmp_path / "dump", kernel).total() >= 20


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL], ids=lambda each: each.name)
def test_target_exit_ends_session(tmp_path, kernel, number):
    with start_qemu(BOARD, kernel) as target:
        process = start_sampling(target, kernel, tmp_path / "dump", "-q")
        os.kill(target.pid, number)
        assert_error_line(wait_for_exit(process), "the target has exited")
    assert read_stacks(tmp_path / "dump", kernel).total() >= 20


def test_target_reset_ends_session(tmp_path):
    """Detection needs a sample in the firmware, so the machine is reset until there is one."""
    kernel = build_kernel("x86_64", tmp_path / "kernel")

    def has_detected_reset():
        target.monitor.execute_command("system_reset")
        return process.poll() is not None

    with start_qemu("x86_64", kernel) as target:
        process = start_sampling(target, kernel, tmp_path / "dump")
        wait_until(has_detected_reset)
        assert_error_line(wait_for_exit(process, 1), "the target has been reset")
        assert wait_until_resumed(target)
    assert read_stacks(tmp_path / "dump", kernel).total() >= 20


@pytest.mark.parametrize("board, flags, options, cause", [
    (BOARD, ["-DREBUILT"], {"build_id": True}, "not the kernel that the target runs"),
    (BOARD, ["-DDEPTH=4"], {"build_id": True}, "its build id is"),
    pytest.param(BOARD, ["-O0"], {"code": 0x30000}, "not the kernel that the target runs",
                 marks=pytest.mark.slow),
    ("riscv32", [], {}, "for another architecture than the target, which is arm"),
])
def test_wrong_kernel_preserves_output(tmp_path, board, flags, options, cause):
    right = build_kernel(BOARD, tmp_path / "right", build_id=True)
    wrong = build_kernel(board, tmp_path / "wrong", *flags, **options)
    (tmp_path / "dump").write_text("an earlier profile")
    with start_qemu(BOARD, right) as target:
        assert_error_line(run_attach(target.address, wrong, "-o", tmp_path / "dump", status=1),
                          cause)
        assert wait_until_resumed(target)
    assert (tmp_path / "dump").read_text() == "an earlier profile"


def test_missing_build_id_in_memory_is_rejected(tmp_path):
    right = build_kernel(BOARD, tmp_path / "right")
    wrong = build_kernel(BOARD, tmp_path / "wrong", "-DDEPTH=4", build_id=True)
    with start_qemu(BOARD, right) as target:
        assert_error_line(
            run_attach(f"unix:{target.address},server=on,wait=off", wrong, "-o", tmp_path / "dump",
                       status=1), "its build id is not in the target's memory")
