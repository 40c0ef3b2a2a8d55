"""Real programs' stacks against a shadow stack and against libgcc's; `make accuracy` has more."""

import pytest

from stacks import debian, shadow
from support.classification import COMPLETE, FALSE, MARKED, classify_stack, remove_tail_calls
from support.guest import Machine
from support.matrix import mark_slow_except
from support.perf import INCOMPLETE


@pytest.mark.parametrize("stack, result", [
    ([10, 20, 20, 30], COMPLETE), ([10, 20, 19, 30], COMPLETE),
    ([10, 20, 30], FALSE), ([10, 20, 20], FALSE), ([10, 20, 20, 30, 40], FALSE),
    ([10, INCOMPLETE, 30], MARKED), ([10, 20, INCOMPLETE], MARKED),
    ([10, 30, INCOMPLETE], FALSE), ([10, INCOMPLETE, 20], FALSE),
    ([10, INCOMPLETE, 77, INCOMPLETE], MARKED), ([10, INCOMPLETE, 77, 30], FALSE),
])
def test_marker_exempts_only_its_call_edge(stack, result):
    assert classify_stack(stack, [10, 20, 20, 30])[0] == result


@pytest.mark.parametrize("stack, result", [
    ([10, 55, 20, 30], COMPLETE), ([10, 20, 55, 30], FALSE), ([10, 66, 20, 30], FALSE),
    ([10, 55, 55, 20, 30], FALSE), ([10, 20, 30, 55], FALSE), ([10, 55, 20, INCOMPLETE], MARKED),
])
def test_tail_call_frame_needs_evidence(stack, result):
    kept = remove_tail_calls(stack, [10, 20, 30], lambda *edge: edge == (10, [55], 1))
    assert classify_stack(kept, [10, 20, 30])[0] == result


@pytest.mark.parametrize("run", mark_slow_except([shadow.QUICK_RUN], shadow.RUNS, str))
def test_stacks_match_shadow_stack(tmp_path, run):
    result_counts = shadow.check_run(Machine(run.toolchain.arch, tmp_path), run)
    assert result_counts.meets_bounds(run.get_min_complete_share()), result_counts.format_details()


@pytest.mark.parametrize("names", mark_slow_except(
    [["python"], ["xz"]], [*([name] for name in debian.CHECKED_INDIVIDUALLY), [*debian.COMMANDS]],
    "+".join))
def test_debian_program_stacks_match_libgcc(tmp_path, names):
    results = [debian.check_program(Machine("x86_64", tmp_path / name), name) for name in names]
    assert debian.meets_bounds(results), "\n".join(each.format_details() for each in results)
