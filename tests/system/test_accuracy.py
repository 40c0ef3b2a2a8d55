"""The table of `make accuracy`, from fewer samples."""

import pytest

from system.accuracy import measure_accuracy

pytestmark = pytest.mark.quick_arch("aarch64")


@pytest.fixture(scope="module")
def results(shared):
    return measure_accuracy(shared, 2000)


def find_failures(results, prefix, containing=""):
    rows = {name: result for name, result in results.items()
            if name.startswith(prefix) and containing in name}
    assert rows
    return {name: result for name, result in rows.items() if not result.passed}


def test_tiny_functions_have_exact_stacks(results):
    assert not find_failures(results, "Exact stacks")


def test_complex_leaves_are_correct_or_marked(results):
    assert not find_failures(results, "Hard leaves")


@pytest.mark.parametrize("workload", ["mix", "recursion", "callers"])
def test_shares_match_expected_values(results, workload):
    assert not find_failures(results, "Error", workload)


def test_periodic_loop_aliases_only_without_jitter(results):
    assert not find_failures(results, "Error: loop")


def test_cpu_and_offcpu_time_sum_to_wall_time(results):
    assert not find_failures(results, "Computing")
