"""A process with a name but no mapping record has symbols only if its load address is fixed."""
import pytest

from support.encoder import Session, in_user_mode


@pytest.mark.parametrize("option", ["--root={root}", "--map=*={root}/bin/*",
                                    "--map=pie={root}/bin/pie"])
def test_position_independent_program_has_no_names(converter, binaries, option):
    session = Session(binaries.kernel)
    session.add_task(10, "cat")
    session.add_task(11, "pie")
    # At this load address, `compare` runs at the link address of `merge`.
    base = binaries.pie.get_address("merge") - binaries.pie.get_address("compare")
    session.add_sample(in_user_mode(*binaries.cat.get_pcs("main")), pid=10)
    session.add_sample(in_user_mode(*binaries.pie.get_pcs("compare", base=base)), pid=11)
    assert converter.convert_to_stacks(
        session, "-k", binaries.kernel, f"--map=cat={binaries.cat}",
        option.format(root=binaries.root)) == {("cat", "main"): 1, ("pie", "[unknown]"): 1}
    assert "no symbols for pie: it is position-independent" in converter.messages
    assert "--map" not in converter.messages
