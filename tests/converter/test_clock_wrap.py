"""Repeated timestamps show that a clock wrapped, unless its resolution explains them."""
import pytest

from support.encoder import in_user_mode


@pytest.mark.parametrize("clock_hz, is_reported", [(10**6, True), (50, False)])
def test_stalled_clock_is_reported(converter, binaries, clock_hz, is_reported):
    session = binaries.create_session(rate=clock_hz)
    for _ in range(20):
        session.add_sample(in_user_mode(*binaries.cat.get_pcs("main")), pid=10, time=2 * 10**6)
    messages = converter.convert_dump(session, *binaries.options)
    assert ("the clock stopped or went backwards" in messages) == is_reported
