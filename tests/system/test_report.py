"""scripts/run --report, and its handling of Ctrl-C."""

import os
import signal
import subprocess
import time

import pytest

from support.guest import create_work_machine
from support.paths import TOP
from support.perf import count_leaves, parse_shares
from support.process import DEFAULT_SIGNALS, TIMEOUT_SECONDS

FOR_EVER = "work loop 1000000000"


def build_command(machine, *arguments):
    return [
        TOP / "scripts/run", "--arch", machine.arch, "--icount", "--timeout",
        str(TIMEOUT_SECONDS), "--add", machine.bin / "work", "--out", machine.out, *arguments]


def start_guest(machine, *arguments):
    return subprocess.Popen([*DEFAULT_SIGNALS, *build_command(machine, *arguments)],
                            stdout=subprocess.PIPE, text=True, stdin=subprocess.PIPE,
                            env={**os.environ, "HOME": str(machine.directory)})


def wait_until_ready(run):
    assert any(line.endswith("ready\n") for line in run.stdout)


def interrupt_when_ready(run, pause=0):
    wait_until_ready(run)
    time.sleep(pause)
    run.send_signal(signal.SIGINT)


def test_report_shows_functions_and_returns_exit_status(tmp_path):
    machine = create_work_machine("x86_64", tmp_path / "a b")
    run = machine.run_on_host(
        *build_command(machine, "--record", "-F max --call-graph dwarf", "--",
                       "echo 'it'\"'\"s; work split 100; work exit 7"), status=7)
    found = parse_shares(run.stdout)
    assert run.stdout.count("it's\n") == 1 and "20000 Hz" in run.stdout
    assert (found["run_major"], found["run_minor"]) == pytest.approx((75, 25), abs=4)
    again = run.stderr.split("to see it again: ")[1]
    assert "run_major" in machine.run_on_host("sh", "-c", again).stdout

    rejected = machine.run_on_host(*build_command(machine, "--record=--nonesuch", "--", "true"),
                                   status=2)
    assert "unknown option" in rejected.stdout and "run_major" not in rejected.stdout
    assert "needs commands" in machine.run_on_host(
        *build_command(machine, "--report"), status=2).stderr


def test_ctrl_c_ends_commands_and_prints_report(arch, tmp_path):
    machine = create_work_machine(arch, tmp_path)
    with start_guest(machine, "--report", "--",
                     f"work split 50; echo ready; {FOR_EVER}; echo not reached") as run:
        interrupt_when_ready(run)
        output = run.stdout.read()
    assert run.returncode == 130 and "not reached" not in output
    assert "run_major" in parse_shares(output)
    assert count_leaves(machine.convert_dump("report.kprof").read_samples())["run_major"] > 20


def test_ctrl_c_stops_prof_but_not_background_jobs(tmp_path):
    machine = create_work_machine("x86_64", tmp_path)
    script = f"""(work split 50; echo ready; {FOR_EVER}) & BUSY=$!
        prof record -a -o /host/dump; echo record $? >> /host/said
        (sleep 0.05; echo ready) &
        prof stat -a -x, -e task-clock -o /host/counts; echo stat $? >> /host/said
        prof record -o /host/other -- {FOR_EVER} &
        sleep 0.6; kill -INT $!; wait $!; echo background $? >> /host/said
        kill -0 $BUSY"""
    with start_guest(machine, "--", script) as run:
        interrupt_when_ready(run)
        interrupt_when_ready(run, pause=1.1)  # or it would count as the second of two
        run.stdout.read()
    assert run.returncode == 0
    assert (machine.out / "said").read_text() == "record 0\nstat 0\nbackground 130\n"
    assert count_leaves(machine.convert_dump().read_samples())["run_major"] > 20
    assert count_leaves(machine.convert_dump("other").read_samples())["run_loop"] > 20
    assert float((machine.out / "counts").read_text().split(",")[0]) > 40


def test_ctrl_c_preserves_buffered_input(tmp_path):
    with start_guest(create_work_machine("aarch64", tmp_path)) as run:
        run.stdin.write(f"(echo ready; {FOR_EVER})\necho it gave $?\n")
        run.stdin.flush()
        interrupt_when_ready(run)
        run.stdin.close()
        assert "it gave 130" in run.stdout.read()


def test_double_ctrl_c_kills_hung_machine(tmp_path):
    with start_guest(create_work_machine("x86_64", tmp_path), "--",
                     "echo ready; kwork hang; kwork hang") as run:
        wait_until_ready(run)
        while run.poll() is None:
            run.send_signal(signal.SIGINT)
            time.sleep(0.2)
    assert run.returncode in (130, -signal.SIGINT)
