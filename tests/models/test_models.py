"""Spin explores every state of each model. With a safeguard removed, an assertion must fail."""

import re
from pathlib import Path

import pytest

from support.process import get_output

HERE = Path(__file__).parent


def verify_model(directory, model, *macros):
    (directory / "model.pml").write_text((HERE / f"{model}.pml").read_text())
    get_output("spin", *(f"-D{macro}" for macro in macros), "-a", "model.pml", cwd=directory)
    # Partial-order reduction is not sound beside `provided`.
    get_output("gcc", "-O0" if any("FAULT" in macro for macro in macros) else "-O1", "-w",
               "-DSAFETY", "-DNOREDUCE", "-o", "pan", "pan.c", cwd=directory)
    return get_output("./pan", "-m1000000", cwd=directory)


@pytest.mark.parametrize("model, macros", [("ring", ()), ("ring", ("OVERWRITE",)),
                                           ("freelist", ()), ("lifetime", ())])
def test_protocol_holds_in_every_interleaving(tmp_path, model, macros):
    output = verify_model(tmp_path, model, *macros)
    assert "errors: 0" in output
    assert "too small" not in output and "not completed" not in output
    assert int(re.search(r"(\d+) states, stored", output)[1]) > 10000


@pytest.mark.parametrize("model, fault", [
    *(("ring", fault) for fault in ("COMMIT_RELEASE", "LINK_RELEASE", "BUSY", "RING_LOCK",
                                    "RING_LOCK_RELEASE")),
    *(("freelist", fault) for fault in ("RESERVATION", "QUIESCENT_TO_PUSH", "QUIESCENT_TO_FREE")),
    *(("lifetime", fault) for fault in ("LOCK", "WAIT_FOR_SAMPLER", "BUSY_BARRIER",
                                        "WAIT_FOR_PRODUCERS", "PRODUCER_REFERENCE",
                                        "FILE_REFERENCE"))])
def test_each_safeguard_is_required(tmp_path, model, fault):
    mode = ("OVERWRITE",) * fault.startswith("RING_LOCK")
    assert "assertion violated" in verify_model(tmp_path, model, f"FAULT_{fault}", *mode)
