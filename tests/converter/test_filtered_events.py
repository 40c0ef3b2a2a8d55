"""An event whose samples the converter's filters drop is not reported as never firing."""
import pytest

from support.encoder import COUNTER, in_user_mode


@pytest.mark.parametrize("pid, expected", [
    (10, "none of the 2 samples of cycles is selected"),
    (12, "none of the 3 samples is selected; they are from 4 CPUs, and from ")])
def test_warning_blames_selection(converter, binaries, pid, expected):
    session = binaries.create_session()
    session.add_event(COUNTER, "cycles")
    session.add_sample(in_user_mode(*binaries.cat.get_pcs("main")), pid=10)
    for _ in range(2):
        session.add_sample(in_user_mode(*binaries.sort.get_pcs("merge")), pid=11, event=COUNTER)
    (message,) = converter.convert_dump(session, *binaries.options, f"--pid={pid}").splitlines()
    assert expected in message
