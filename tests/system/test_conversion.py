"""Conversion of a real kernel's panic log, memory image and interrupted streams."""

import re

import pytest

from support.guest import parse_kpstat, write_kpctl
from support.paths import KPROF2PERF

pytestmark = pytest.mark.quick_arch("aarch64")


def test_trace_log_is_extracted_from_panic_and_memory(machine):
    run = machine.run_script(
        write_kpctl("start"), "echo gone > /prof/kptrace; echo clear > /prof/kptrace_ctl",
        "echo first > /prof/kptrace; kwork backtrace 1; cp /prof/kptrace /host/log", "kwork panic",
        icount=True, mem=32, status=125)
    (machine.out / "console").write_text(run.stdout, errors="surrogateescape")
    copied, printed, image = (
        machine.run_on_host(KPROF2PERF, "--trace", machine.out / name, "-k", machine.kernel).stdout
        for name in ("log", "console", "memory.img"))
    assert re.search(r"first\n.*#0 \w+ \w+\+0x\w+ at \S+\.c:\d+", copied, re.S)
    assert printed.startswith(copied) and image.startswith(printed) and "gone" not in image


def test_successive_streams_concatenate_to_full_session(machine):
    readers = [f"kwork spin 300; head -c {size} /prof/kppipe > /host/{size}"
               for size in (100, 5000, 9999)]
    machine.run_script(write_kpctl("timer period 100", "start"), *readers, write_kpctl("stop"),
                       "cat /prof/kpstat > /host/stat; cat /prof/kppipe > /host/rest",
                       "cat /host/100 /host/5000 /host/9999 /host/rest > /host/dump", icount=True)
    profile = machine.convert_dump()
    assert len(profile.read_samples()) == parse_kpstat(
        (machine.out / "stat").read_text())["kept"] > 5000
    assert "earlier reader" not in profile.warnings
