"""The permissions of the dump that kprof-attach creates."""
from attach.targets import build_kernel, run_attach, start_qemu


def test_new_dump_is_private(tmp_path):
    kernel = build_kernel("riscv64", tmp_path / "kernel")
    with start_qemu("riscv64", kernel) as target:
        run_attach(target.address, kernel, "--duration", "0.2", "-o", tmp_path / "dump", umask=0)
    assert (tmp_path / "dump").stat().st_mode & 0o777 == 0o600
