"""Invalid and irregularly formatted input to the /prof files, through the real kernel and shell."""

import pytest

from support.guest import PROGRAMS, parse_kpstat, write_kpctl

pytestmark = pytest.mark.quick_arch("x86_64")

# Each command, with what its error must name.
BAD = {
    "timer period 0": ["50", "10000000"],
    "timer period 49": ["50"],
    "timer 99 on": ["99", "3"],
    "prof_qlimit -1": ["-1", "1024"],
    "prof_qlimit 12x": ["12x", "1024"],
    "prof_cpubufsz 8": ["16", "1024"],
    "depth 257": ["1", "256"],
    "startle": ["startle", "start,", "stop"],
    "depth 7; start; bogus": ["bogus"],
    "start" + " x" * 200: ["256"],
    "x" * 5000: ["4096"],
}
UNTIDY = {"spaces": "'  depth \t 9  '", "crlf": "'depth 9\r'", "case": "DePtH 9",
          "no newline": "-n depth 9"}
STATE = "cat /prof/kpctl /prof/kpstat"


@pytest.fixture(scope="module")
def outputs(shared):
    shared.compile_source(PROGRAMS / "posix.c", "-lm")
    demo = f"demo 1 && {write_kpctl('stop')}"
    return shared.run_each({
        "before": STATE, **{command: write_kpctl(command) for command in BAD},
        "pointers": "posix bad_pointers", "after": STATE, "starve": "posix starve",
        **{name: f"{write_kpctl('depth 1')}; echo {words} > /prof/kpctl && cat /prof/kpctl"
           for name, words in UNTIDY.items()},
        "twice": " && ".join([*map(write_kpctl, "stop start start stop stop".split()), STATE]),
        "mpstat": "echo bogus > /prof/mpstat", "kptrace_ctl": "echo bogus > /prof/kptrace_ctl",
        "kprintx": "echo bogus > /prof/kprintx", "read-only": "echo a > /prof/kpstat",
        "fastest": f"{write_kpctl('timer period 50', 'start')} && {demo}",
        "fastest nmi": f"{write_kpctl('timer source nmi', 'start')} && {demo}",
    }, smp=4, mem=64)


@pytest.mark.parametrize("command", BAD, ids=lambda command: command[:20])
def test_invalid_command_reports_cause_and_range(outputs, command):
    status, output = outputs[command]
    assert status == 1 and output.count("\n") == 1
    assert [word for word in BAD[command] if word not in output.replace(",0", "0")] == [], output


def test_invalid_user_pointer_is_an_error(outputs):
    status, output = outputs["pointers"]
    assert (status, output.count("bad address")) == (0, 4), output


def test_rejected_commands_change_nothing(outputs):
    assert outputs["before"] == outputs["after"]


def test_start_recovers_after_out_of_memory(outputs):
    status, output = outputs["starve"]
    assert status == 0 and "memory" in output, output


@pytest.mark.parametrize("name", UNTIDY)
def test_whitespace_and_case_variants_are_accepted(outputs, name):
    assert parse_kpstat(outputs[name][1])["depth"] == 9


def test_start_and_stop_are_idempotent(outputs):
    assert outputs["twice"][0] == 0 and parse_kpstat(outputs["twice"][1])["state"] == "stopped"


@pytest.mark.parametrize("file, known", [("mpstat", "reset"), ("kptrace_ctl", "clear"),
                                         ("kprintx", "toggle"), ("read-only", "kpstat")])
def test_other_files_list_accepted_commands(outputs, file, known):
    assert outputs[file][0] == 1 and known in outputs[file][1]


@pytest.mark.parametrize("name", ["fastest", "fastest nmi"])
def test_minimum_period_allows_progress(outputs, name):
    assert outputs[name] == (0, "")
