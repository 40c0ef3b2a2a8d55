"""A thread's stack spans do not overlap when it migrates between CPUs."""
import json

import pytest

from support.encoder import in_user_mode

US = 1000


@pytest.mark.parametrize("first_cpu", [0, 1])
@pytest.mark.parametrize("filler_count", [0, 20000], ids=["one_extent", "several_extents"])
def test_stack_spans_start_at_previous_sample_of_thread(converter, binaries, first_cpu,
                                                        filler_count):
    session = binaries.create_session()
    for time_us, cpu, function in [(10000, 0, "main"), (11000, 0, "main"), (11300, 1, "copy"),
                                   (12000, 0, "main"), (12300, 1, "read_some")]:
        session.add_sample(in_user_mode(*binaries.cat.get_pcs(function)), pid=10, cpu=cpu,
                           time=time_us * US)
    for index in range(filler_count):
        session.add_sample(in_user_mode(*binaries.sort.get_pcs("merge")), pid=11, cpu=first_cpu,
                           time=(20000 + 1000 * index) * US)
    session.sample_blocks.sort(key=lambda block: block.cpu != first_cpu)
    converter.convert_dump(session, *binaries.options, "-f", "chrome")
    assert sorted((event["ts"], event["ts"] + event["dur"], event["name"])
                  for event in json.loads(converter.out.read_text())["traceEvents"]
                  if event.get("cat") == "stack" and event["pid"] == 10) == [
        (9000, 11000, "main"), (11000, 11300, "copy"), (11300, 12000, "main"),
        (12000, 12300, "read_some")]
