"""The RISC-V driver in QEMU, in machine mode and on OpenSBI. riscv/guest.c runs each script."""
import collections
import itertools
import re

import pytest

from support.converter import ConverterRunner
from support.matrix import mark_slow_except
from support.process import get_output, run_make
from support.qemu import require_new_qemu

MILLION = 1_000_000
GUESTS = list(itertools.product([64, 32], ["machine", "supervisor"]))
pytestmark = pytest.mark.xdist_group("riscv")
READY = ("emulated", "mode")


class Guest:
    def __init__(self, directory, bits, mode):
        self.directory, self.bits, self.mode = directory, bits, mode
        self.kernel = directory / "kernel.elf"
        run_make(f"RISCV_OBJ={directory}", f"RISCV_BITS={bits}", f"MODE={mode}", "EVENT=cycles",
                 "RISCV_MAIN=tests/pmu/riscv/guest.c", "RISCV_DEFINES=-DHARTS=1", self.kernel)

    def run_script(self, *lines, cpu="sscofpmf=true"):
        script = self.directory / "script"
        script.write_text("".join(line + "\n" for line in lines))
        return get_output("qemu-system-riscv" + str(self.bits), "-M", "virt", "-nic", "none",
                          "-cpu", f"rv{self.bits},{cpu}", "-icount", "shift=0,sleep=off", "-bios",
                          "none" if self.mode == "machine" else "default", "-display", "none",
                          "-serial", "stdio", "-kernel", self.kernel, "-device",
                          f"loader,file={script},addr=0x81000000,force-raw=on")

    def read_samples(self, text):
        converter = ConverterRunner(self.directory)
        converter.convert_dump(text.encode(), "-k", self.kernel)
        return converter.read_samples()


@pytest.fixture(scope="module", params=GUESTS, ids="{0[0]}-{0[1]}".format)
def guest(request, tmp_path_factory):
    if request.param == (32, "supervisor"):
        require_new_qemu()  # the backport brings the 32-bit OpenSBI
    return Guest(tmp_path_factory.mktemp("riscv"), *request.param)


def parse_events(text):
    """The numbers in each event's line."""
    return [{name: int(number) for name, number in re.findall(r"(\w+) (\d+)", line)}
            for line in re.findall(r"^event .*", text, re.MULTILINE)]


def parse_errors(text):
    return re.findall(r"rejected: (.*)", text)


def parse_registers(text, name):
    return [int(value) for value in re.findall(rf"^{name} (\d+)", text, re.MULTILINE)]


@pytest.mark.parametrize("cpu, copies", [
    ("sscofpmf=true", 2), ("sscofpmf=false", 1), ("pmu-num=2", 1)])
def test_instruction_count_is_within_0_1_percent(guest, cpu, copies):
    """A second copy of the event has a general counter, since the first has the fixed one."""
    text = guest.run_script(*READY, "open cycles" + "; open instructions" * copies, "spin 50",
                            "stop all", "spin 10", "start all", "spin 50", "stop all", "show",
                            cpu=cpu)
    assert not parse_errors(text) and "generic cycles instructions\n" in text
    assert f"general {2 if 'num' in cpu else 16}\nfixed 2\n" in text
    assert [event["count"] for event in parse_events(text)] == pytest.approx(
        [100 * MILLION] * (1 + copies), rel=0.001)


@pytest.mark.parametrize("names", [
    ["cycles", "instructions"], pytest.param(["instructions"], marks=pytest.mark.slow),
    pytest.param(["cycles"], marks=pytest.mark.slow)], ids="+".join)
def test_overflow_samples_match_period_and_split(guest, names):
    # The counters include the handler's firmware calls, which must stay below the 1% tolerance.
    scale = 2 if (guest.bits, guest.mode) == (32, "supervisor") else 1
    periods = dict(zip(names, [scale * 100_000] if len(names) == 1
                       else [scale * 250_000, scale * 370_000]))
    text = guest.run_script(*READY,
                            *(f"open {name} period {period}" for name, period in periods.items()),
                            f"record {scale * 300}")
    samples, total = guest.read_samples(text), scale * 300 * MILLION
    for name, period in periods.items():
        own = [sample for sample in samples if sample.event.startswith(name)]
        leaves = collections.Counter(sample.stack[0] for sample in own)
        assert sum(sample.period for sample in own) == pytest.approx(total, rel=0.01)
        assert len(own) == pytest.approx(total / period, rel=0.02)
        assert leaves["run_triple_loop"] / len(own) == pytest.approx(0.75, abs=0.03)
        assert leaves["run_single_loop"] / len(own) == pytest.approx(0.25, abs=0.03)
        assert all(sample.stack[-2:] == ("hart_main", "_start") for sample in own
                   if sample.stack[0] == "run_triple_loop")


def test_frequency_is_met_and_high_rate_throttled(guest):
    samples = guest.read_samples(
        guest.run_script(*READY, "open cycles frequency 5000", "record 100"))
    assert len(samples) == pytest.approx(500, rel=0.05)
    [event] = parse_events(guest.run_script(*READY, "open cycles period 128", "record 50", "show"))
    assert event["throttled"] > 0 and 50 * MILLION < event["count"] < 55 * MILLION


def test_duplicate_events_are_multiplexed(guest):
    found = parse_events(
        guest.run_script(*READY, "open cycles; open cycles; open cycles", "spin 100", "show"))
    assert min(event["running"] for event in found) < 0.8 * found[0]["enabled"]
    assert [event["count"] * event["enabled"] / event["running"] for event in found] == \
        pytest.approx([100 * MILLION] * 3, rel=0.01)


@pytest.mark.parametrize("guest, cpu", mark_slow_except(
    [((32, "machine"), "sscofpmf=true")],
    itertools.product(GUESTS, ["sscofpmf=true", "sscofpmf=false"])), indirect=["guest"])
def test_count_exceeds_32_bits(guest, cpu):
    text = guest.run_script(*READY, "open instructions; open instructions", "spin 4500", "show",
                            cpu=cpu)
    # OpenSBI without Sscofpmf offers only the fixed counter, so the two are multiplexed.
    assert [event["count"] * event["enabled"] / event["running"]
            for event in parse_events(text)] == pytest.approx([4500 * MILLION] * 2, rel=0.001)


def test_unsupported_events_are_rejected_with_reason(guest):
    old = guest.run_script(*READY, "open cycles period 100000", "open cycles:u",
                           cpu="sscofpmf=false")
    new = guest.run_script(*READY, "open cycles:u", "open branches", "open r77",
                           "open r" + "f" * 15, "open cycles period 127")
    silent = guest.run_script("open cycles", "show")
    reasons = ["but not sample it", "without Sscofpmf this processor cannot count user",
               "QEMU does not count user", "by this processor", "by this processor",
               "has bits outside the mask", "at least 128", "the privilege mode is not set"]
    for reason, error in zip(reasons, parse_errors(old + new + silent), strict=True):
        assert reason in error


def test_reserved_counters_are_not_modified(guest):
    text = guest.run_script("mode", "occupy", "reserve 4", "peek", "open cycles; open instructions",
                            "spin 10", "show", "close all", "spin 10", "peek", "show")
    assert text.count(
        "held 3 by firmware\nheld 4 by the watchdog\n") == 2 and not parse_errors(text)
    before, after = parse_registers(text, "cycle")
    assert 20 * MILLION < after - before < 22 * MILLION
    if guest.mode == "machine":
        assert parse_registers(text, "selector3") == [1, 1]


def test_machine_mode_programs_selectors_and_filters(guest):
    """The guest does not declare an emulated PMU, so the driver acts as on hardware."""
    if guest.mode == "supervisor":
        text = guest.run_script("mode", "open instructions:k", "spin 10", "show")
        assert parse_events(text)[0]["count"] == pytest.approx(10 * MILLION, rel=0.01)
        return
    text = guest.run_script("mode", "open cycles period 100000", "selectors", "open instructions:u",
                            "peek", "close all; open cycles:k", "peek", "close all", "peek")
    assert ["no selector" in each for each in parse_errors(text)] == [True]
    assert parse_registers(text, "selector3") == [2, 1, 0]
    assert parse_registers(text, "selector3h") == [0x68000000, 0x14000000, 0]
