"""What `prof record` must not inherit, replace or expose."""
import pytest

from support.guest import Machine, write_kpctl

STALE_SETTINGS = ("scope kernel", "timer period 5000", "depth 1", "offcpu on", "jitter off",
                  "timer source nmi", "seed 7", "offcpu_cpu 1 off")
SLEEP_ON_BOTH_CPUS = "sh -c 'pin 0 sleep 0.01; pin 1 sleep 0.01'"
pytestmark = pytest.mark.xdist_group("inherited-state")


@pytest.fixture(scope="module")
def booted(tmp_path_factory):
    machine = Machine("x86_64", tmp_path_factory.mktemp("inherited"))
    results = machine.run_each({
        "settings": write_kpctl(*STALE_SETTINGS),
        "record": "prof record -q -o /host/dump -- demo 50",
        "during": "prof record -q --perf -o /host/perf -- cat /prof/kpctl",
        "after": "cat /prof/kpctl",
        "cpu": f"prof record -q -C 1 --off-cpu -o /host/cpu -- {SLEEP_ON_BOTH_CPUS}",
        "clocks": "prof record -e cpu-clock:u,task-clock:k -o /host/none -- true",
        "modifier": "prof record -e offcpu-time:u -o /host/none -- true",
        "copy": "cp /prof/kpdata /host/copy; echo > /host/text"}, smp=2, icount=True)
    return machine, results


def test_record_resets_and_restores_settings(booted):
    machine, results = booted
    assert set(STALE_SETTINGS) & set(results["during"][1].splitlines()) == {"offcpu_cpu 1 off"}
    assert set(STALE_SETTINGS) <= set(results["after"][1].splitlines())
    samples = machine.convert_dump().read_samples()
    assert {(sample.event, sample.period) for sample in samples} == {("cpu-clock", 10**6)}
    assert any("main" in sample.user_stack[1:] for sample in samples)


def test_cpu_list_applies_to_offcpu_time(booted):
    waits = [sample for sample in booted[0].convert_dump("cpu").read_samples()
             if sample.event == "offcpu-time"]
    assert {sample.cpu for sample in waits} == {1}
    assert sum(sample.comm == "sleep" and sample.period > 9e6 for sample in waits) == 1


def test_ignored_event_is_usage_error(booted):
    for name, message in (("clocks", "cpu-clock:u and task-clock:k both use the timer"),
                          ("modifier", "offcpu-time accepts no modifier")):
        status, output = booted[1][name]
        assert status == 2 and message in output


def test_profiles_are_private(booted):
    modes = {path.name: path.stat().st_mode & 0o777 for path in booted[0].out.iterdir()}
    assert modes == {"dump": 0o600, "perf": 0o600, "cpu": 0o600, "copy": 0o600, "text": 0o644}


def test_memory_image_is_private(tmp_path):
    machine = Machine("x86_64", tmp_path)
    machine.run_script("sleep 100", mem=32, timeout=0.1, status=124, umask=0)
    assert (machine.out / "memory.img").stat().st_mode & 0o777 == 0o600
