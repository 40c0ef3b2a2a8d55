"""Divides a test's cases between `make test` and `make test-all`."""
import pytest


def mark_slow_except(quick, cases, get_id=None):
    """Returns `cases` as pytest parameters, all marked slow except those in `quick`."""
    cases = list(cases)
    assert all(case in cases for case in quick), f"{quick} is not a subset of {cases}"
    return [pytest.param(*(case if isinstance(case, tuple) else [case]),
                         id=get_id and get_id(case), marks=[pytest.mark.slow] * (case not in quick))
            for case in cases]
