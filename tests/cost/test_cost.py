"""Guards the cost of a sample. Under -icount that is a count of instructions, on any host."""

import pytest

from bench.cost import measure
from bench.cost.measure import Case
from support.guest import Machine

# Upper bounds for instructions and bytes, somewhat above docs/performance.md: these runs are
# shorter, and a change of layout changes the collisions in the address dictionary.
REAL_BOUNDS = {
    "x86_64": {Case("lua"): (690, 17), Case("sqlite"): (655, 19), Case("zlib"): (545, 12.5)},
    "aarch64": {Case("lua"): (630, 17.5), Case("sqlite"): (570, 17.5), Case("zlib"): (460, 12)},
}
# The same for one wait and one page fault, of Lua.
EVENT_BOUNDS = {
    "x86_64": {"waits": (1400, 56), "faults": (880, 20)},
    "aarch64": {"waits": (1300, 56), "faults": (775, 19)}}
# SQLite is left to the benchmark here: it would need a second, costly compile.
DWARF_BOUNDS = {
    "x86_64": {"lua": (1900, 31), "zlib": (1100, 16)},
    "aarch64": {"lua": (2350, 39), "zlib": (1220, 18)}}
SYNTHETIC_BOUNDS = {
    "x86_64": {Case("steady 1"): (540, 14), Case("steady 16"): (820, 20),
               Case("steady 64"): (1680, 45), Case("scattered 16"): (1680, 76),
               Case("kernel 16"): (1500, 37)},
    "aarch64": {Case("steady 1"): (490, 13), Case("steady 16"): (760, 19),
                Case("steady 64"): (1620, 43), Case("scattered 16"): (1690, 75),
                Case("kernel 16"): (1300, 35), Case("steady 1", "pmu"): (540, 16),
                Case("steady 16", "pmu"): (810, 22), Case("steady 64", "pmu"): (1680, 47)},
}
ROUNDS = {"steady": 7, "scattered": 2, "kernel": 1}


def check_cost(cost, case, instructions, size, min_frames):
    assert cost.frames / cost.samples > min_frames, case
    assert 100 < cost.instructions_per_sample <= instructions, case
    assert cost.bytes_per_sample <= size, case
    assert cost.samples >= 0.98 * cost.due, case


def test_fp_sample_cost_is_bounded(arch, tmp_path):
    for case, bounds in REAL_BOUNDS[arch].items():
        check_cost(measure.measure_kprof_cost(arch, tmp_path, case, 4), case, *bounds, min_frames=5)


def test_dwarf_sample_cost_is_bounded(arch, tmp_path):
    for name, bounds in DWARF_BOUNDS[arch].items():
        case = Case(name, unwind="dwarf")
        check_cost(measure.measure_kprof_cost(arch, tmp_path, case, 4), case, *bounds, min_frames=5)


@pytest.mark.quick_arch("x86_64")
def test_offcpu_and_fault_sample_cost_is_bounded(arch, tmp_path):
    for source, (instructions, size) in EVENT_BOUNDS[arch].items():
        cost = measure.measure_kprof_cost(arch, tmp_path, Case("lua", source),
                                          min(3, measure.EVENT_ROUNDS[source]))
        assert cost.samples > 500 and cost.frames / cost.samples > 10, source
        assert 100 < cost.instructions_per_sample <= instructions, source
        assert cost.bytes_per_sample <= size, source


@pytest.mark.quick_arch("aarch64")
def test_synthetic_sample_cost_is_bounded(arch, tmp_path):
    for case, bounds in SYNTHETIC_BOUNDS[arch].items():
        shape, depth = case.workload.split()
        cost = measure.measure_kprof_cost(arch, tmp_path, case, ROUNDS[shape])
        check_cost(cost, case, *bounds, min_frames=int(depth))


@pytest.fixture(scope="module")
def bare(arch, tmp_path_factory):
    directory = tmp_path_factory.mktemp(arch)
    return Machine(arch, directory, measure.build_kernel_without_profiler(arch, directory))


def test_disabled_profiler_has_no_code_or_data(bare):
    symbols = bare.run_on_host("nm", bare.kernel).stdout.split()
    assert "kernel_main" in symbols
    assert [name for name in symbols if name.startswith(("kprof", "port_", "pmu_"))] == []
    output = bare.run_script("ls /prof; kwork spin 1", smp=2, status=1).stdout
    assert "No such file" in output and "without CONFIG_KWORK" in output


def test_stopped_profiler_overhead_is_bounded(arch, bare, tmp_path):
    added = measure.measure_stopped_costs(arch, tmp_path, bare.obj)
    # One branch is the profiler's hook, of up to 5 instructions, and one the kernel's events.
    assert 0 < added["switches"] <= 5 + 3
    assert abs(added["calls"]) < 0.1
    assert abs(added["computing"]) < 1
    assert 0 < added["timed_calls"] <= 30


def test_sampler_stack_usage_is_bounded(arch, tmp_path):
    assert 64 < measure.measure_sampler_stack(arch, tmp_path) <= 384
