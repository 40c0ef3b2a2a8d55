"""prof record and the background session, with the timer."""

import collections
import re

import pytest
from pytest import approx

from prof.output import check_failures, parse_summary
from support.guest import Profile, parse_kpstat
from support.perf import TRUNCATED, count_leaves

pytestmark = pytest.mark.quick_arch("x86_64")


def count_comms(samples):
    return collections.Counter(sample.comm for sample in samples)


def test_record_reports_counts_and_returns_exit_status(machine):
    run = machine.run_each({
        "split": "prof record -F 10000 -o /host/dump -- work split 100",
        "status": "prof record -gF999 --output=/host/other work exit 7",
        "state": "cat /prof/kpstat",
    }, icount=True)
    output = parse_summary(run["split"][1])
    profile = machine.convert_dump()
    samples = profile.read_samples()
    assert output == (len(samples), 0, (machine.out / "dump").stat().st_size, "/host/dump")
    assert output.samples == approx(1000, rel=0.05)
    assert profile.read_shares()["run_major"] == approx(75, abs=6)
    assert (run["split"][0], run["status"][0]) == (0, 7)
    assert parse_kpstat(run["state"][1])["memory"] == 0
    assert sorted(path.name for path in machine.out.iterdir()) == ["dump", "other"]


def test_record_starts_at_exec_and_stores_command_line(machine):
    machine.run_script("prof record --off-cpu -F 20000 -o /host/own -- work loop 5",
                       "prof record -a -F 20000 -o /host/all -- work loop 5", icount=True)
    own = machine.convert_dump("own")
    assert set(count_comms(own.read_samples())) == {"work"}
    header = own.run_perf("report", "--header-only")
    assert "prof record --off-cpu -F 20000 -o /host/own -- work loop 5" in header
    everything = machine.convert_dump("all").read_samples()
    (pid,) = {sample.pid for sample in everything if sample.comm == "work"}
    assert {sample.comm for sample in everything if sample.pid == pid} == {"work"}


def test_clear_during_record_is_rejected(machine):
    run = machine.run_each({"record": "prof record -a -F 10000 -o /host/dump -- sh -c "
                            "'work loop 400; echo clear > /prof/kpctl; work split 100'"},
                           icount=True)
    samples = machine.convert_dump().read_samples()
    assert parse_summary(run["record"][1])[:3] == (
        len(samples), 0, (machine.out / "dump").stat().st_size)
    assert len(samples) == approx(5000, rel=0.05)
    assert "owner still has kpctl open" in run["record"][1]


def test_record_write_failure_frees_kernel_memory(machine):
    run = machine.run_each({
        "failed": "prof record -a -F 20000 -o /prof/kprintx -- work loop 300",
        "after": "cat /prof/kpstat",
    }, icount=True)
    assert run["failed"][0] == 1 and "cannot write /prof/kprintx" in run["failed"][1]
    assert parse_kpstat(run["after"][1])["memory"] == 0


def test_record_reports_missed_ticks(machine):
    run = machine.run_each({"masked": "prof record -o /host/dump -- kwork masked 50",
                            "plain": "prof record -o /host/other -- work loop 50"}, icount=True)
    output = re.search(r"(\d+) timer ticks were missed", run["masked"][1])
    assert int(output[1]) == approx(50, rel=0.2) and "missed" not in run["plain"][1]
    assert f"{output[1]} timer ticks missed" in machine.convert_dump().warnings


def test_record_filters_tasks_modes_and_depth(machine):
    (machine.bin / "rival").write_bytes((machine.bin / "work").read_bytes())
    (machine.bin / "rival").chmod(0o755)
    record = "prof record -F 5000 -o /host/"
    machine.run_script("rival loop 100000 &", f"{record}family -- work family 20",
                       f"{record}all -a -- work loop 30", f"{record}pid -p $! -- work loop 30",
                       "kill $!", f"{record}kernel --all-kernel -- work calls 100",
                       f"{record}user --all-user --depth 1 -- work calls 100", icount=True)
    family = [
        sample for sample in machine.convert_dump("family").read_samples()
        if sample.leaf == "run_loop"]
    assert set(count_comms(family)) == {"work"}
    assert (len({s.pid for s in family}), len({s.tid for s in family})) == (3, 4)
    assert {"work", "rival"} <= set(count_comms(machine.convert_dump("all").read_samples()))
    assert set(count_comms(machine.convert_dump("pid").read_samples())) == {"rival"}
    assert {s.frames[0].in_kernel for s in machine.convert_dump("kernel").read_samples()} == {True}
    user = machine.convert_dump("user").read_samples()
    assert {s.frames[0].in_kernel for s in user} == {False}
    assert {sample.stack[-1] for sample in user} == {TRUNCATED}


def test_record_follows_process_until_exit(machine):
    machine.run_script("work loop 300 &", "prof record -p $! -o /host/pid", icount=True)
    assert set(count_comms(machine.convert_dump("pid").read_samples())) - {"sh"} == {"work"}


def test_record_samples_only_selected_cpus(machine):
    machine.run_script("prof record -a -C '1, 3' -o /host/cores sleep 0.3", smp=4, timeout=120)
    assert {sample.cpu for sample in machine.convert_dump("cores").read_samples()} == {1, 3}


def test_record_supports_offcpu_nmi_and_fixed_period(machine):
    machine.run_script("prof record --off-cpu -o /host/off -- sleep 0.2",
                       "prof record --nmi --no-jitter -c 500000 -o /host/nmi -- kwork masked 50",
                       "cat /prof/kpctl > /host/settings", icount=True)
    waits = [
        s.period for s in machine.convert_dump("off").read_samples() if s.event == "offcpu-time"]
    assert sum(waits) == approx(2e8, rel=0.05)
    masked = machine.convert_dump("nmi").read_samples()
    assert count_leaves(masked)["spin_masked"] >= 0.9 * len(masked)
    assert {sample.period for sample in masked} == {500000}
    assert {"jitter on", "timer source irq", "offcpu off"} <= set(
        (machine.out / "settings").read_text().splitlines())


def test_guest_perf_data_opens_in_perf(machine):
    run = machine.run_each({"record": "prof record --perf -o /host/guest.data -- work split 100"},
                           icount=True)
    path = machine.out / "guest.data"
    machine.run_on_host("perf", "buildid-cache", "-a", machine.bin / "work")
    samples = Profile(machine, path).read_samples()
    assert count_leaves(samples).most_common(1)[0][0] == "run_major"
    assert parse_summary(run["record"][1])[:3] == (len(samples), 0, path.stat().st_size)
    assert count_comms(samples)["work"] >= 0.95 * len(samples) > 80
    assert [entry.name for entry in machine.out.iterdir()] == ["guest.data"]


def test_record_streams_beyond_queue_limit(arm):
    run = arm.run_each({"record": "prof record -F 20000 --qlimit 1024 -a -o /host/dump sleep 12"},
                       icount=True)
    output = parse_summary(run["record"][1])
    assert output.size > 1.5 * 1024 * 1024 and output.lost == 0
    assert output.samples == approx(240000, rel=0.01)


def test_killed_record_stops_sampling(machine):
    run = machine.run_each({
        "killed": "prof record -o /host/dump -- sleep 5 & sleep 0.3; cat /prof/kpstat; kill -9 $!",
        "after": "sleep 0.3; ps; cat /prof/kpstat",
        "again": "prof record -o /host/again -- work loop 10",
    }, icount=True)
    assert parse_kpstat(run["killed"][1])["state"] == "running"
    assert parse_kpstat(run["after"][1])["state"] == "stopped"
    assert parse_kpstat(run["after"][1])["memory"] == 0
    assert "sleep" in run["after"][1]
    assert run["again"][0] == 0


def test_background_session_outlives_prof(machine):
    run = machine.run_each({
        "start": "prof --start-profiler -F 2000 --depth 64 --qlimit 2048 --cpubufsz 32",
        "twice": "prof --start-profiler -F 10",
        "record": "prof record -o /host/rejected -- echo it ran",
        "status": "work split 100; prof status",
        "stop": "prof --stop-profiler -o /host/dump",
        "again": "prof --stop-profiler --perf -o /host/again.data",
        "add": "prof --start-profiler; prof --stop-profiler",
        "clear": "prof --start-profiler --clear; prof --stop-profiler",
    }, icount=True)
    assert run["start"] == (0, "")
    assert run["twice"][0] == 0 and "already running" in run["twice"][1]
    assert run["record"][0] == 1 and "another session" in run["record"][1]
    assert "it ran" not in run["record"][1] and not (machine.out / "rejected").exists()
    assert {"state running", "timer period 500", "depth 64", "prof_qlimit 2048",
            "prof_cpubufsz 32"} <= set(run["status"][1].splitlines())
    samples = machine.convert_dump().read_samples()
    assert parse_summary(run["stop"][1]).samples == len(samples)
    assert count_leaves(samples)["run_major"] == approx(150, rel=0.2)
    assert len(Profile(machine, machine.out / "again.data").read_samples()) == len(samples)
    assert f"adds to {len(samples)} earlier samples" in run["add"][1]
    assert int(run["clear"][1].split()[1]) < 50


def test_failed_record_reports_cause_and_preserves_output(machine):
    (machine.out / "old").write_text("precious")
    record, outputs = "prof record -o /host/old", "-- cp /bin/true /host/ran"
    check_failures(machine, {
        f"{record} -- no-such-program": (127, "no-such-program: command not found"),
        f"{record} -- /host/old": (126, "cannot run /host/old"),
        f"{record} -F 0 {outputs}": (2, "-F must be a whole number from 1 to"),
        f"{record} -F 12x {outputs}": (2, "not '12x'"),
        f"{record} -c 1000 {outputs}": (1, "from 50 to"),
        f"{record} -D 5 -c 1000 {outputs}": (1, "from 50 to"),
        f"{record} -t 1 -p 1 {outputs}": (2, "not both"),
        f"{record} -p 1, {outputs}": (2, "not ''"),
        f"{record} -p 1{',1' * 16} {outputs}": (2, "at most 16"),
        f"{record} -t 1,9999 {outputs}": (1, "no thread has tid 9999"),
        f"{record} -F 9 -c 9 {outputs}": (2, "not both"),
        f"{record} -C 99 {outputs}": (1, "99"),
        f"{record} -C 3-1 {outputs}": (2, "the end is below the start"),
        f"{record} -C '0;stop' {outputs}": (2, "expected a CPU list"),
        f"{record} --depth 257 {outputs}": (2, "from 1 to 256"),
        f"{record} --qlimit -1 {outputs}": (2, "--qlimit must"),
        f"{record} --qlimit 99999999 {outputs}": (1, "from 1024 to"),
        f"{record} -p 9999 {outputs}": (1, "9999"),
        f"{record} -a -p 1 {outputs}": (2, "not both"),
        f"{record} --all-user --all-kernel {outputs}": (2, "not both"),
        f"{record} --out-file {outputs}": (2, "unknown option '--out-file'"),
        f"{record} --offcpu {outputs}": (2, "did you mean --off-cpu?"),
        f"{record} -aZ {outputs}": (2, "unknown option '-aZ'"),
        f"{record} --perf=yes {outputs}": (2, "accepts no value"),
        f"{record} -o - {outputs}": (2, "standard output is the console"),
        f"{record} -o '' {outputs}": (2, "needs a non-empty file name"),
        f"{record} -x , {outputs}": (2, "record does not accept --field-separator"),
        f"{record} -e '{{cpu-clock,cycles}}' {outputs}": (2, "cannot be in a group"),
        f"{record}": (2, "missing target"),
        f"prof record -o /host/none/dump {outputs}": (1, "cannot write /host/none/dump"),
        f"prof record -o /host {outputs}": (1, "is a directory"),
        "prof record -o": (2, "-o needs a value"),
        "prof --stop-profiler -o /host/old": (1, "no profile to save"),
        "prof --start-profiler now": (2, "unexpected argument 'now'"),
        "prof recrod": (2, "did you mean record?"),
        "prof": (2, "usage: prof COMMAND"),
    })
    assert [(path.name, path.read_text()) for path in machine.out.iterdir()] == [
        ("old", "precious")]


@pytest.mark.parametrize("arguments", ["0", "x", "1 0", "1 1 1"])
def test_mpstat_rejects_invalid_arguments(x86, arguments):
    assert "usage: prof mpstat" in x86.run_script(f"prof mpstat {arguments} 2>&1", status=2).stdout


def test_mpstat_reports_intervals_per_cpu(machine):
    run = machine.run_each({
        "boot": "prof mpstat",
        "busy": "pin 1 work loop 100000 & sleep 0.2; prof mpstat 0.3 2; kill $!",
        "off": "echo off > /prof/mpstat; prof mpstat 0.01 1",
    }, smp=2)
    assert [line.split()[0] for line in run["boot"][1].splitlines()] == ["CPU", "0", "1", "all"]
    lines = [line.split() for line in run["busy"][1].splitlines() if line.startswith("  ")]
    assert [line[0] for line in lines] == ["0", "1", "0", "1"]
    for cpu, *shares in lines:
        irq, kernel, user, idle = map(float, shares)
        assert irq + kernel + user + idle == approx(100, abs=0.03)
        assert (user > idle) == (cpu == "1")
    assert run["off"][0] == 1 and "has no accounted time" in run["off"][1]


def test_every_command_has_help(x86):
    text = x86.run_script("prof --help").stdout
    names = [line.split()[0] for line in text.split("\n\n")[1].splitlines()]
    results = x86.run_each({name: f"prof {name} --help" for name in names})
    assert len(names) == 10
    for name, (status, output) in results.items():
        assert status == 0 and output.startswith(f"usage: prof {name}")
