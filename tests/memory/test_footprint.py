"""The flash and RAM of each configuration on a microcontroller, as docs/memory.md states them."""
import re

import pytest

from support.paths import AMALGAMATION, TOP
from support.process import get_output
from support.toolchains import STRICT, define_macros, list_symbols

CORTEX = "arm-linux-gnueabihf-gcc -mthumb -mfloat-abi=soft -mcpu=cortex-"
ROWS = re.findall(r"^\| (minimal|`[A-Z`, ]+`) \| (\d+) \| ([\d.]+) \| ([\d.]+) \| ([\d.]+) \|$",
                  (TOP / "docs/memory.md").read_text(), re.M)


def measure_footprint(directory, compiler, features):
    """Returns flash and RAM in KB, including the unused functions of `features`."""
    path = directory / "kprof.o"
    get_output(*compiler.split(), *STRICT, "-fno-pic", "-Os", *define_macros(features), "-c",
               AMALGAMATION / "kprof.c", "-o", path)
    assert {name for name in list_symbols(path, "--undefined-only")
            if not name.startswith("kprof_port_")} <= {"memcpy", "memset", "memcmp"}
    text, data, zeroed = map(int, get_output("llvm-size", path).splitlines()[1].split()[:3])
    return (text + data) / 1024, (data + zeroed) / 1024


@pytest.mark.parametrize("row", [
    pytest.param(row, id="-".join(re.findall(r"\w+", row[0])),
                 marks=[pytest.mark.slow] * (number > 4 and row[0] != "`MPSTAT`"))
    for number, row in enumerate(ROWS)])
def test_documented_footprint_matches_build(tmp_path, row):
    feature_names, pool, *stated = row
    features = [*re.findall(r"[A-Z]{2,}", feature_names), f"STATIC_KB={pool}"]
    (m3_flash, ram), (m0_flash, _) = (measure_footprint(tmp_path, CORTEX + model, features)
                                      for model in ("m3", "m0"))
    measured = [round(figure, 1) for figure in (m3_flash, m0_flash, ram)]
    assert measured == pytest.approx(list(map(float, stated)), abs=0.35), measured


@pytest.mark.parametrize("model", ["m0", "m3"])
def test_streaming_sparse_stacks_fit_microcontroller(tmp_path, model):
    assert len(ROWS) > 8
    flash, ram = measure_footprint(tmp_path, CORTEX + model, ["STREAM", "DWARF", "STATIC_KB=4"])
    assert flash <= 14 and ram <= 6
    assert measure_footprint(tmp_path, CORTEX + model,
                             ["STREAM", "DWARF", "NAMES", "STATIC_KB=6"])[1] <= 8


@pytest.mark.parametrize("compiler", [
    "riscv64-linux-gnu-gcc -march=rv32imc -mabi=ilp32",
    "riscv64-linux-gnu-gcc -march=rv64imc -mabi=lp64",
    "clang --target=riscv32-none-elf -march=rv32imc", "clang --target=thumbv6m-none-eabi"])
@pytest.mark.parametrize("atomics", [[], ["PORT_ATOMICS"]], ids=["masking", "the-hosts"])
def test_cpu_without_atomics_needs_no_library(tmp_path, compiler, atomics):
    measure_footprint(tmp_path, compiler,
                      ["STREAM", "DWARF", "NAMES", "TIMER", "STATIC_KB=8", *atomics])
    assert ("kprof_port_atomic_begin" in list_symbols(tmp_path / "kprof.o")) == bool(atomics)
