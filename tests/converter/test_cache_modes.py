"""The build-id cache has copies of ELF files and run-time kernel addresses, so it is private."""
from support.paths import KPROF2PERF


def test_cached_files_are_private(converter, binaries):
    converter.dump.write_bytes(binaries.create_busy_session(20).encode())
    for _ in range(2):  # the second conversion finds world-readable files in the cache
        converter.run_command(KPROF2PERF, "dump", "-o", "out", *binaries.options, umask=0)
        paths = [path for path in (converter.directory / ".debug").rglob("*") if path.is_file()]
        assert {(path.name, path.stat().st_mode & 0o777) for path in paths} == {
            ("elf", 0o600), ("kallsyms", 0o600)}
        for path in paths:
            path.chmod(0o644)
