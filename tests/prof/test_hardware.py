"""prof list, cpucaps, msr and selftest."""

from pytest import approx

from prof.output import check_failures
from support.guest import parse_kpstat


def test_list_marks_unsupported_events(arm):
    run = arm.run_each({"all": "prof list --all", "some": "prof list '^(inst_ret|CYCLES)'",
                        "none": "prof list zzz", "wrong": "prof list '('"}, icount=True)
    lines = run["all"][1].splitlines()
    assert {"cycles", "instructions", "cache-misses [not supported]", "cpu-clock",
            "arm_ac57::L1D_CACHE_REFILL (r3) [not supported]"} <= set(lines)
    assert len(lines) > 150
    some = run["some"][1].splitlines()
    assert some[::2] == ["cycles", "arm_ac57::INST_RETIRED (r8)"]
    assert "Instruction" in some[3]
    assert run["none"] == (1, "prof: no event matches 'zzz'\n")
    assert run["wrong"][0] == 2 and "not a regular expression" in run["wrong"][1]


def test_list_hides_and_counts_unsupported_events(machine):
    run = machine.run_each({"usual": "prof list", "all": "prof list --all"}, icount=True)
    usual, every = ([line for line in run[name][1].splitlines() if line[0] != " "]
                    for name in ("usual", "all"))
    listed = [line for line in usual if not line.startswith("prof: ")]
    assert "not supported" not in run["usual"][1] and len(listed) < 30
    assert {"cpu-clock", "lock-wait [software, nanoseconds]"} <= set(listed) < set(every)
    assert ("arm_ac57::INST_RETIRED (r8)" in listed) == (machine.arch == "aarch64")
    hidden = len([line for line in every if not line.startswith("prof: ")]) - len(listed)
    assert f"prof: {hidden} more events are unavailable on this PMU" in run["usual"][1]


def test_libpfm_corrections_match_intel_codes(x86):
    run = x86.run_each({model: f"prof list --pmu {model} '^(TOPDOWN|CPU_CLK_UNHALTED)$'"
                        for model in ("icl", "icx", "spr", "glm")})
    lines = {model: {line.strip().removesuffix(" [default]") for line in text.splitlines()}
             for model, (_, text) in run.items()}
    for model in ("icl", "icx", "spr"):
        assert {":BACKEND_BOUND_SLOTS (r2a4)", ":SLOTS (r400)", ":SLOTS_P (r1a4)"} <= lines[model]
    assert {":BAD_SPEC_SLOTS (r4a4)", ":BR_MISPREDICT_SLOTS (r8a4)",
            ":MEMORY_BOUND_SLOTS (r10a4)"} <= lines["spr"]
    assert {":REF (r13c)", ":CORE_P (r3c)", ":REF_TSC (r300)", ":CORE (r200)",
            "glm::CPU_CLK_UNHALTED (r3c)"} <= lines["glm"]


def test_list_prints_unit_mask_codes(x86):
    run = x86.run_each({
        "masks": "prof list --pmu skl '^mem_load_retired$'",
        "one": "prof list --pmu skl 'LONGEST_LAT_CACHE:MISS'",
        "fixed": "prof list --pmu skl '^UNHALTED_REFERENCE'",
        "offcore": "prof list --pmu skl '^OFFCORE_RESPONSE_0$'",
        "amd": "prof list --pmu amd64_fam19h_zen3 '^RETIRED_FUSED'",
        "here": "prof list '^cycles'",
        "wrong": "prof list --pmu z80",
    })
    assert {"    :L1_HIT (r1d1)", "    :L3_MISS (r20d1)"} <= set(run["masks"][1].splitlines())
    assert ":MISS (r412e)" in run["one"][1] and ":REFERENCE" not in run["one"][1]
    assert "(r300)" in run["fixed"][1]
    assert "(r1b7) [not supported]" in run["offcore"][1]
    assert "(r1000000d0)" in run["amd"][1]
    assert run["here"][1].startswith("cycles [not supported]\n")
    assert run["wrong"][0] == 1 and "no model 'z80'" in run["wrong"][1]


def test_cpucaps_reports_pmu_capabilities(machine):
    caps = parse_kpstat(machine.run_script("prof cpucaps", smp=2).stdout)
    expected = {"aarch64": {"pmu": "armv8", "general": 6, "fixed": 1, "libpfm4": "arm_ac57",
                            "generic": "cycles"},
                "x86_64": {"pmu": "none", "general": 0, "fixed": 0}}[machine.arch]
    assert {**expected, "cores": 2}.items() <= caps.items()


def test_msr_accesses_selected_cpus(arm):
    run = arm.run_each({
        "each": "prof msr read MPIDR_EL1",
        "write": "prof msr -C 1,3 write pmevcntr2_el0 beef && prof msr read pmevcntr2_el0 -C 1-3",
        "shell": "echo read pmevcntr2_el0 cpu 3 > /prof/msr; cat /prof/msr",
    }, smp=4)
    assert run["each"][1] == "".join(f"cpu{cpu} 0x8000000{cpu}\n" for cpu in range(4))
    assert run["write"][1] == "cpu1 0xbeef\ncpu2 0x0\ncpu3 0xbeef\n"
    assert run["shell"][1] == "cpu3 0xbeef\n"


def test_user_programmed_counter_is_reserved(arm):
    six = "{" + ",".join(["instructions:u"] * 6) + "}"
    run = arm.run_each({
        "start": "prof msr write pmevtyper0_el0 80000008 && prof msr write pmcntenset_el0 1 && "
                 "prof msr write pmcr_el0 1",
        "group": f"prof stat -e '{six}' true",
        "shared": f"prof stat -e {six[1:-1]} work loop 100",
        "count": "prof msr read pmevcntr0_el0",
        "held": "prof stat -e cycles prof msr write pmevcntr1_el0 0",
    }, icount=True)
    assert run["group"][0] == 1
    assert "counter 0 is reserved by a user of /prof/msr" in run["group"][1]
    assert (run["start"][0], run["shared"][0]) == (0, 0)
    assert int(run["count"][1].split()[1], 16) == approx(1e8, rel=0.01)
    assert run["held"][0] == 1 and "in use by the profiler's event 'cycles'" in run["held"][1]


def test_msr_rejects_invalid_registers(arm):
    check_failures(arm, {
        "prof msr read pmevcntr6_el0": (1, "faults on CPU 0"),
        "prof msr read ttbr0_el1": (1, "unknown register"),
        "prof msr write pmintenset_el1 1": (1, "not allowed"),
        "prof msr write pmcr_el0 xyz": (1, "hexadecimal"),
        "prof msr -C 1 read pmcr_el0": (1, "from 0 to 0"),
        "prof msr read 'pmcr_el0;write'": (2, "invalid REGISTER or VALUE"),
        "prof msr write pmcr_el0": (2, "usage: prof msr"),
    })


def test_x86_msr_is_read_only(x86):
    run = x86.run_each({"read": "prof msr read 0x1b", "write": "prof msr write c0000082 0"}, smp=2)
    assert run["read"][1] == "cpu0 0xfee00900\ncpu1 0xfee00800\n"
    assert run["write"][0] == 1 and "not allowed" in run["write"][1]


def test_selftest_passes_on_exact_pmu(arm):
    lines = arm.run_script("prof selftest", icount=True).stdout.split("\n\n")[1].splitlines()
    assert [line.split()[0] for line in lines] == ["ok"] * 7
