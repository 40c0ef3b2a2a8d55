"""prof stat, and /prof/counters from the shell. Counts are exact under icount on one CPU."""

import re

from pytest import approx

from prof.output import check_failures, parse_rows

STAT = "prof stat -x,"


def test_instruction_counts_are_exact_per_task(arm):
    run = arm.run_each({
        "alone": f"{STAT} -e instructions:u -- work loop 100",
        "rival": f"work loop 100000 & {STAT} -e instructions:u,task-clock work loop 100; kill $!",
        "family": f"{STAT} -e instructions:u -- work family 25",
        "all": f"{STAT} -a -e instructions:u -- sh -c 'work loop 60 & work loop 40; wait'",
        "pid": f"(sleep 0.1; work loop 100) & {STAT} -p $! -e instructions:u",
    }, icount=True)
    for name, (status, output) in run.items():
        assert (status, parse_rows(output)[0].value) == (0, approx(1e8, rel=0.001)), name
    clock = parse_rows(run["rival"][1])[1]
    assert (float(clock.value), clock.unit) == (approx(100, rel=0.05), "msec")
    assert float(clock.metric) == approx(0.5, abs=0.06)


def test_count_exceeds_32_bits(arm):
    run = arm.run_script(f"{STAT} -e instructions:u,cycles:u -- work loop 4400 2>&1", icount=True)
    assert [row.value for row in parse_rows(run.stdout)] == [approx(4.4e9, rel=1e-5)] * 2


def test_generic_raw_and_libpfm_names_agree(arm):
    names = ["instructions", "r8", "INST_RETIRED", "arm_ac57::inst_retired"]
    run = arm.run_each({
        **{mode: f"{STAT} -e '{{{','.join(names)}}}:{mode}' -- work calls 100" for mode in "uk"},
        "own": f"{STAT} -e 'INST_RETIRED:k=1, Instructions' work calls 100",
        "flag": f"{STAT} --all-user -e instructions work calls 100",
    }, icount=True)
    user, kernel = parse_rows(run["u"][1]), parse_rows(run["k"][1])
    assert [row.event for row in user] == [name + ":u" for name in names]
    assert len({row.value for row in user}) == 1
    assert [row.value for row in kernel] == [approx(kernel[0].value, rel=0.001)] * 4
    assert kernel[0].value > 2 * user[0].value > 1e6
    assert [row.value for row in parse_rows(run["own"][1])] == [
        approx(kernel[0].value, rel=0.01), approx(kernel[0].value + user[0].value, rel=0.01)]
    assert parse_rows(run["flag"][1])[0][:3] == (
        approx(user[0].value, rel=0.001), "", "instructions:u")


def test_multiplexed_counts_are_scaled(arm):
    events = ",".join(["cycles:u", "instructions:u"] * 5)
    found = parse_rows(
        arm.run_script(f"{STAT} -e {events} -- work loop 500 2>&1", icount=True).stdout)
    assert [row.value for row in found] == [approx(5e8, rel=0.05)] * 10
    assert [float(row.share) for row in found] == [approx(70, abs=6)] * 10


def test_unschedulable_group_leaves_counters_unchanged(arm):
    group = "{" + ",".join(["instructions"] * 7) + "}"
    run = arm.run_each({
        "open": "echo 'open instructions:u name Work' > /prof/counters; work loop 50",
        "group": f"prof stat -e '{group}' -- echo it ran",
        "read": "work loop 50; echo stop work > /prof/counters; work loop 50; cat /prof/counters",
        "write": "echo write work 5 > /prof/counters; cat /prof/counters",
        "close": "echo close all > /prof/counters; cat /prof/counters",
    }, icount=True)
    assert run["group"][0] == 1 and "cannot schedule" in run["group"][1]
    assert "it ran" not in run["group"][1]
    (count, enabled, running), = re.findall(
        r"name \S+ count (\d+) enabled (\d+) running (\d+)", run["read"][1])
    assert int(count) == approx(1e8, rel=0.005) and enabled == running
    assert "name Work count 5 " in run["write"][1]
    assert "event" not in run["close"][1]


def test_stat_output_matches_perf_format(arm):
    run = arm.run_each({
        "table": "prof stat work loop 10",
        "lacking": f"{STAT} -e 'cache-misses,r40,{{cycles,L1D_CACHE_REFILL}}' -- work exit 3",
        "file": "prof stat -x ';' -C 0 -o /host/counts -e cycles true",
    }, icount=True)
    table = run["table"][1]
    assert "Performance counter stats for 'work loop 10':" in table
    assert re.search(r"^ +10,\d{3},\d{3} +instructions +# +1\.00 insn per cycle$", table, re.M)
    assert "branches" not in table and "not supported" not in table
    assert re.search(r"^ +\d+ +context-switches +# +[\d.]+ K?/sec$", table, re.M)
    assert float(re.search(r"([\d.]+) seconds user", table)[1]) == approx(0.01, rel=0.02)
    assert float(re.search(r"([\d.]+) seconds sys", table)[1]) < 0.001
    assert re.search(r"^ +0\.01\d{7} seconds time elapsed$", table, re.M)
    assert run["lacking"][0] == 3
    assert [row.value for row in parse_rows(run["lacking"][1])] == [
        "<not supported>", "<not supported>", "<not counted>", "<not supported>"]
    assert run["file"] == (0, "")
    assert re.fullmatch(r"\d+;;cycles;\d+;100\.00;;\n", (arm.out / "counts").read_text())


def test_invalid_event_reports_cause(arm):
    check_failures(arm, {
        "prof stat -e cycels true": (1, "did you mean cycles?"),
        "prof stat -e INST_RETIRD:u true": (1, "did you mean INST_RETIRED"),
        "prof stat -e zzzzzz true": (1, "`prof list`"),
        "prof stat -e INST_RETIRED:NO_MASK true": (1, "unit masks"),
        "prof stat -e INST_RETIRED:k=1:u true": (1, "excludes both"),
        "prof stat -e cycles, true": (2, "name is missing"),
        "prof stat -e '{cycles' true": (2, "or '}' after a group member"),
        "prof stat -e '{{cycles}}' true": (2, "nested groups"),
        "prof stat -e 'cycles;close all' true": (2, "expected ',' between events"),
        "prof stat -e cycles/period=9/ true": (2, "apply only to `prof record`"),
        f"prof stat -e {'x' * 201} true": (2, "at most 200"),
        f"prof stat -e {','.join(['r11'] * 33)} true": (2, "limit is 32"),
        "prof stat -C 1 true": (1, "from 0 to 0"),
        "prof stat -p 9999 true": (1, "no process has pid 9999"),
        "prof stat -e cycles": (2, "missing target"),
        "prof stat no-such-program": (127, "command not found"),
        "prof record -e instructions true": (1, "'instructions' is not supported"),
        "prof record -e cycles -F 100000 true": (0, "from 100000 Hz to 20000 Hz"),
        "echo open cycles period 0 > /prof/counters": (1, "from 1 to 1000000000"),
    })


def test_missing_pmu_rejects_hardware_events(x86):
    check_failures(x86, {command: (1, "has no PMU") for command in [
        "prof stat -e cycles true", "prof record -e r76:u true", "prof selftest",
        "echo open cycles > /prof/counters"]})
    found = parse_rows(x86.run_script(f"{STAT} work loop 50 2>&1", icount=True).stdout)
    assert float(found[0].value) == approx(50, rel=0.1)
    assert [row.event for row in found[1:]] == ["context-switches", "cpu-migrations", "page-faults"]
    assert all(isinstance(row.value, int) for row in found[1:])
