"""Profiles when no tool can run, or none reads: wrap-around, overload, boot, hangs and panics."""

import re
import shlex

import pytest

from support.guest import ARCHES, PROGRAMS, Profile, parse_kpstat, wrap_in_session, write_kpctl
from support.matrix import mark_slow_except
from support.perf import count_leaves
from system.soak import run_soak

pytestmark = pytest.mark.quick_arch("x86_64")

SMALL = ("timer period 50", "depth 256", "prof_qlimit 1024", "prof_cpubufsz 512")
# Enough rounds of `load deep` to fill a queue of that size.
ROUNDS_TO_FILL = 8000


def save_kpstat(name):
    return f"cp /prof/kpstat '/host/{name}.stat'"


@pytest.mark.parametrize("wraps", [2, pytest.param(10, marks=pytest.mark.slow)])
def test_overwrite_mode_has_fixed_memory_and_keeps_sideband(machine, wraps):
    machine.compile_source(PROGRAMS / "load.c")
    machine.compile_source(PROGRAMS / "load.c", name="ancient")
    machine.run_script(
        "ancient late 20 & old=$!; sleep 0.01", write_kpctl(*SMALL, "mode overwrite", "start"),
        f"load deep {ROUNDS_TO_FILL}; {save_kpstat('early')}",
        f"load deep {wraps * ROUNDS_TO_FILL}; echo > /tmp/go; wait $old; {save_kpstat('running')}",
        f"cp /prof/kpdata /host/dump; load churn 400; {save_kpstat('churned')}",
        f"load churn 400; {save_kpstat('churned again')}", write_kpctl("stop"),
        save_kpstat("stopped"),
        icount=True)
    early, running, churned, again, stopped = map(
        machine.read_kpstat, ["early", "running", "churned", "churned again", "stopped"])
    assert early["lost_overwritten"] > 0 and running["taken"] > wraps * running["kept"]
    assert running["memory"] <= early["memory"]
    # The live sideband records may occupy one more page.
    assert again["memory"] <= churned["memory"] + 4096
    assert stopped["taken"] == stopped["kept"] + stopped["lost"]
    samples = machine.convert_dump().read_samples()
    assert count_leaves(
        sample for sample in samples if sample.comm == "ancient")["run_three_quarters"] > 250
    assert not [sample for sample in samples if sample.comm.startswith(":")]


def test_full_queue_counts_losses_without_blocking(machine):
    machine.compile_source(PROGRAMS / "load.c")
    timed = "load deep 500"
    output = machine.run_script(
        wrap_in_session(f"{timed}; load deep {ROUNDS_TO_FILL}; {timed}", *SMALL),
        icount=True).stdout
    with_room, _, when_full = map(int, re.findall(r"took_ns (\d+)", output))
    kpstat, profile = machine.read_kpstat(), machine.convert_dump()
    assert when_full < 1.02 * with_room
    assert kpstat["lost_queue_full"] > 0 and kpstat["taken"] == kpstat["kept"] + kpstat["lost"]
    assert (len(profile.read_samples()), profile.read_lost_count()) == (
        kpstat["kept"], kpstat["lost"])


def test_stop_loses_no_samples(machine):
    sessions = [write_kpctl("timer period 50", "start") + "; kwork spin 1; " + write_kpctl("stop")
                ] * 10
    kpstat = parse_kpstat(
        machine.run_script(*sessions, "cp /prof/kpdata /host/dump; cat /prof/kpstat", smp=4,
                           icount=True).stdout)
    assert len(machine.convert_dump().read_samples()) == kpstat["taken"] > 10 * 4 * 20


@pytest.mark.parametrize("source", ["irq", "nmi"])
def test_boot_profile_covers_initialization(machine, source):
    machine.run_script(f"pin 1 kwork spin 20; {write_kpctl('stop')}; cp /prof/kpdata /host/dump",
                       smp=2, icount=True,
                       boot=f"kprof=timer period 50; timer source {source}; start")
    samples = machine.convert_dump().read_samples()
    assert any(sample.stack[-3:] == ("ram_fs_unpack", "kernel_main", "boot_entry")
               for sample in samples)
    assert {(sample.comm, sample.cpu) for sample in samples if sample.leaf == "spin_kernel"} == {
        ("kwork", 1)}


@pytest.mark.parametrize("hung", [0, 1])
def test_memory_image_identifies_hung_function(machine, hung):
    # The other CPU panics a known time after the hang, which avoids a timeout.
    run = machine.run_script(
        write_kpctl("timer source nmi", "mode overwrite", "start"),
        f"pin {1 - hung} sh -c 'pin {hung} kwork hang & sleep 0.05; kwork panic'", smp=2,
        icount=True, mem=32, status=125)
    machine.run_on_host(*shlex.split(run.stderr.splitlines()[-1]))
    samples = Profile(machine, machine.out / "perf.data").read_samples()
    stuck = [sample for sample in samples if sample.cpu == hung and sample.leaf == "spin_hung"]
    assert len(stuck) > 35 and len(samples) > 80
    assert {(sample.comm, sample.stack[:3], sample.stack[-1]) for sample in stuck} == {
        ("kwork", ("spin_hung", "kwork_hang_cpu", "run_kwork"), "_start")}


@pytest.mark.parametrize("arch", mark_slow_except(["x86_64"], ARCHES))
def test_timeout_saves_memory_image(machine):
    run = machine.run_script(write_kpctl("timer source nmi", "mode overwrite", "start"),
                             "kwork hang", mem=32, timeout=5, status=124)
    machine.run_on_host(*shlex.split(run.stderr.splitlines()[-1]))
    shares = Profile(machine, machine.out / "perf.data").read_shares()
    assert shares.most_common(1)[0][0] == "spin_hung"


def test_panic_console_log_converts(machine):
    run = machine.run_script(write_kpctl("start"), "kwork spin 100; kwork panic", smp=2,
                             icount=True, mem=32, status=125)
    assert "panic on cpu" in run.stdout and "the guest panicked" in run.stderr
    (machine.out / "console").write_text(run.stdout)
    spinning = [sample for sample in machine.convert_dump("console").read_samples()
                if sample.leaf == "spin_kernel" and sample.comm == "kwork"]
    assert len(spinning) == pytest.approx(100, abs=15)


def test_start_and_stop_survive_concurrent_operations(machine):
    assert run_soak(machine, 100) > 100
