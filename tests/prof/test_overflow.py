"""prof record -e: overflow samples, as perf shows them."""

import collections
import re

import pytest
from pytest import approx

from prof.output import parse_summary
from support.guest import parse_kpstat, wrap_in_session, write_kpctl
from support.perf import count_leaves


def group_by_event(samples):
    events = collections.defaultdict(list)
    for sample in samples:
        events[sample.event].append(sample)
    return events


@pytest.mark.parametrize("event", ["cycles", "instructions"])
def test_fixed_period_matches_count_and_split(arm, event):
    arm.run_script(f"prof record -e {event} -c 100000 -o /host/dump -- work split 500", icount=True)
    profile = arm.convert_dump()
    samples, shares = profile.read_samples(), profile.read_shares()
    assert {sample.event for sample in samples} == {event}
    assert len(samples) == approx(5000, rel=0.02)
    assert sum(sample.period for sample in samples) == approx(5e8, rel=0.02)
    assert (shares["run_major"], shares["run_minor"]) == (approx(75, abs=3), approx(25, abs=3))
    assert {sample.stack[:2] for sample in samples if sample.leaf == "run_major"} == {
        ("run_major", "main")}


def test_concurrent_events_keep_their_periods(arm):
    events = "cycles/period=200000/,INST_RETIRED/period=500000/u,cpu-clock/freq=1000/"
    arm.run_script(f"prof record -e {events} -o /host/dump -- work loop 200", icount=True)
    found = group_by_event(arm.convert_dump().read_samples())
    means = {"cycles": 200000, "INST_RETIRED:u": 500000, "cpu-clock": 1000000}
    assert set(found) == set(means)
    for event, mean in means.items():
        periods = [sample.period for sample in found[event]]
        assert len(periods) == approx(2e8 / mean, rel=0.08)
        if event != "cpu-clock":
            assert sum(periods) == approx(2e8, rel=0.01)
            assert (min(periods), max(periods)) == approx((0.5 * mean, 1.5 * mean), rel=0.05)


def test_frequency_mode_adjusts_period(arm):
    record = "prof record -F 2000 -e instructions:u -o /host/"
    run = arm.run_each({"loop": f"{record}loop work loop 300",
                        "calls": f"{record}calls work calls 2000"}, icount=True)
    periods = {}
    for name in run:
        samples = arm.convert_dump(name).read_samples()
        assert len(samples) / (samples[-1].time - samples[0].time) == approx(2000, rel=0.1)
        periods[name] = sum(sample.period for sample in samples) / len(samples)
    assert periods["loop"] == approx(5e5, rel=0.1)
    assert periods["calls"] < periods["loop"] / 2


@pytest.mark.parametrize("icount", [True, False])
def test_high_overflow_rate_is_throttled(arm, icount):
    status, output = arm.run_each({0: "prof record -e cycles -c 1 -o /host/dump -- work loop 100"},
                                  icount=icount)[0]
    assert status == 0 and re.search(r"cycles was throttled [1-9]", output)
    profile = arm.convert_dump()
    assert parse_summary(output).samples == len(profile.read_samples())
    assert "throttled" in profile.warnings


def test_nmi_overflows_sample_masked_code(arm):
    record = "prof record -e cycles -c 1000000 -o /host/{} -- kwork masked 200"
    arm.run_script(record.format("nmi"), "echo source irq > /prof/counters", record.format("irq"),
                   icount=True)
    nmi, irq = arm.convert_dump("nmi").read_samples(), arm.convert_dump("irq").read_samples()
    assert count_leaves(nmi)["spin_masked"] >= 0.9 * len(nmi) > 150
    assert all(len(sample.stack) > 3 for sample in nmi if sample.leaf == "spin_masked")
    assert count_leaves(irq)["spin_masked"] == 0
    assert sum(sample.period for sample in irq) == approx(2e8, rel=0.05)


def test_every_cpu_has_overflow_samples(arm):
    arm.run_script(
        "prof record -a -e cycles -c 2000000 -o /host/all -- sleep 0.5",
        "prof record -e cycles -c 2000000 -o /host/own -- "
        "sh -c 'pin 1 work loop 100; pin 3 work loop 100'", smp=4)
    assert {sample.cpu for sample in arm.convert_dump("all").read_samples()} == {0, 1, 2, 3}
    own = [sample for sample in arm.convert_dump("own").read_samples() if sample.leaf == "run_loop"]
    assert {sample.cpu for sample in own} == {1, 3}


def test_overflows_respect_process_and_mode_filters(arm):
    record = "prof record -e cycles -c 200000 -o /host/"
    arm.run_script("work loop 100000 &", f"{record}pid -p $! -- work split 40",
                   f"{record}own -- work split 40", "kill $!",
                   f"{record}user --all-user -- work calls 200",
                   f"{record}kernel --all-kernel -- work calls 200", icount=True)
    pid, own = count_leaves(arm.convert_dump("pid").read_samples()), count_leaves(
        arm.convert_dump("own").read_samples())
    assert pid["run_loop"] > 100 and not pid["run_major"]
    assert own["run_major"] > 100 and not own["run_loop"]
    user, kernel = arm.convert_dump("user").read_samples(), arm.convert_dump(
        "kernel").read_samples()
    assert ({s.event for s in user}, {s.event for s in kernel}) == ({"cycles:u"}, {"cycles:k"})
    assert sum(sample.frames[0].in_kernel for sample in user) < 0.1 * len(user)
    # Trap return masks NMIs, so its overflows are delivered at the return address.
    late = {sample.frames[0] for sample in kernel if not sample.frames[0].in_kernel}
    assert len({frame.address for frame in late if frame.symbol in ("main", "getppid")}) <= 2
    assert sum(sample.frames[0].in_kernel for sample in kernel) > 0.6 * len(kernel)


def test_counters_file_samples_without_timer(arm):
    arm.run_script("echo 'open cycles:u period 250000' > /prof/counters",
                   wrap_in_session("work loop 100", "jitter off"), icount=True)
    samples = arm.convert_dump().read_samples()
    assert {(sample.event, sample.period) for sample in samples} == {("cycles:u", 250000)}
    assert len(samples) == arm.read_kpstat()["kept"] == approx(400, abs=2)


def test_counters_stop_when_owner_is_killed(arm):
    run = arm.run_each({
        "before": "prof record -a -e cycles -o /host/dump sleep 9 & sleep 0.3; cat /prof/counters;"
                  "kill -9 $!",
        "after": "sleep 0.1; cat /prof/counters; prof msr read pmcntenset_el0",
        "next": f"{write_kpctl('start collect')}; work loop 20; cat /prof/kpstat",
    }, icount=True)
    assert "name cycles" in run["before"][1]
    assert "event" not in run["after"][1] and run["after"][1].endswith("cpu0 0x0\n")
    assert parse_kpstat(run["next"][1])["session_taken"] == 0


def test_overflows_survive_switches_reads_and_restarts(arm):
    events = ",".join(f"cycles/period={200000 + i}/" for i in range(8))
    rounds = [f"prof record --nmi -e {events},cpu-clock -o /host/{i} -- "
              "sh -c 'work calls 5 & work family 2 & cat /prof/counters > /dev/null; wait'"
              for i in range(4)]
    run = arm.run_each({**dict(enumerate(rounds)), "kernel": "cat /proc/interrupts"}, smp=4)
    for i in range(len(rounds)):
        assert run[i][0] == 0 and "was multiplexed" in run[i][1]
        assert parse_summary(run[i][1]).samples == len(arm.convert_dump(str(i)).read_samples()) > 0
    kernel = parse_kpstat(run["kernel"][1])
    assert [kernel[f"cpu{cpu}_unclaimed_nmis"] for cpu in range(4)] == [0] * 4
