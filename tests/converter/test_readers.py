"""Third-party readers: pprof, and Hotspot's parser."""
import collections
import glob
import os
import re
import shutil
from pathlib import Path

import pytest

from bench.programs.build import get_cached_directory
from support.encoder import CUT, Session, in_kernel_mode, in_user_mode
from support.process import get_output

pytestmark = pytest.mark.xdist_group("readers")


@pytest.fixture(scope="module")
def pprof():
    def build_pprof(directory):
        get_output("go", "build", "-o", directory / "pprof", "github.com/google/pprof", env={
            **os.environ, "GO111MODULE": "off", "GOPATH": "/usr/share/gocode", "GOFLAGS": "",
            "GOCACHE": str(directory / "cache"), "CGO_ENABLED": "0"})
        shutil.rmtree(directory / "cache")

    source = Path("/usr/share/gocode/src/github.com/google/pprof/pprof.go")
    return get_cached_directory("pprof", [get_output("go", "version"), source.stat().st_mtime],
                                build_pprof) / "pprof"


def create_input(binaries, kind):
    if kind == "akaros":
        records = binaries.create_akaros_records("C")
        return (b"".join(data for data, _ in records),
                collections.Counter(stack for _, stack in records if stack))
    session = binaries.create_busy_session()
    session.add_sample(in_user_mode(*binaries.cat.get_pcs("copy"), flags=CUT), pid=10, tid=20)
    return session.encode(), session.reference + collections.Counter([
        ("cat", "copy", "[truncated]")])


@pytest.mark.parametrize("kind", ["kprof", "akaros"])
def test_pprof_prints_expected_stacks(converter, binaries, pprof, kind):
    dump, reference = create_input(binaries, kind)
    converter.convert_dump(dump, *binaries.options, "-f", "pprof")
    done = converter.run_command(pprof, "-traces", "-sample_index=samples", converter.out)
    assert (done.returncode, done.stderr) == (0, "")
    found = collections.Counter()
    for trace in re.split(r"^-+\+-+\n", done.stdout.decode(), flags=re.M)[1:-1]:
        count, *frames = re.sub(r" *(comm|pid|tid): .*\n", "", trace).split()
        found[(re.search(r"comm: +(\S+)", trace)[1], *frames)] += int(count)
    assert found == reference


@pytest.mark.parametrize("kind", ["kprof", "akaros"])
def test_hotspot_resolves_every_sample(converter, binaries, kind):
    dump, reference = create_input(binaries, kind)
    converter.convert_dump(dump, *binaries.options)
    (parser,) = glob.glob("/usr/lib/*/libexec/hotspot-perfparser")
    (kallsyms,) = converter.directory.glob(".debug/.build-id/*/*/kallsyms")
    done = converter.run_command(parser, "--input", converter.out, "--kallsyms", kallsyms)
    assert done.returncode == 0, done.stderr
    expected = [stack[1:] for stack in reference.elements()]
    if kind == "kprof":  # as in Linux's files, Hotspot 1.3 repeats the pc at a change of mode
        expected = [("copy", None),
                    *((*inner, None, *outer) if inner else tuple(outer)
                      for *_, inner, outer in binaries.generate_stacks(600, seed=1))]
    found, expected = parse_hotspot_stacks(done.stdout), collections.Counter(expected)
    assert found == expected, (found - expected, expected - found)


@pytest.mark.parametrize("how", ["exec", "exit", "next session"])
def test_hotspot_resolves_each_process_image(converter, binaries, how):
    first = later = binaries.create_session()
    first.add_sample(in_user_mode(*binaries.cat.get_pcs("copy")), pid=10)
    if how == "exit":
        first.add_exit(10)
    elif how == "next session":
        later = Session(binaries.kernel, number=2)
    later.exec_program(10, "/bin/sort", binaries.sort)
    for name in "merge", "merge", "compare":
        later.add_sample(in_user_mode(*binaries.sort.get_pcs(name)), pid=10)
    converter.convert_dump(first.encode() + (b"" if later is first else later.encode()),
                           *binaries.options)
    (parser,) = glob.glob("/usr/lib/*/libexec/hotspot-perfparser")
    found = parse_hotspot_stacks(converter.run_command(parser, "--input", converter.out).stdout)
    assert collections.Counter(stack[0] for stack in found.elements()) == {
        "copy": 1, "merge": 2, "compare": 1}


def test_pprof_shows_binary_disassembly_and_threads(converter, binaries, pprof):
    session, base = binaries.create_session(), 0x7F0000000000
    session.exec_program(12, "/bin/pie", binaries.pie, base)
    session.add_sample(in_kernel_mode(*binaries.kernel.get_pcs("trap")),
                       in_user_mode(*binaries.cat.get_pcs("copy")), pid=10)
    session.add_sample(in_user_mode(*binaries.pie.get_pcs("compare", base=base)), pid=12)
    for tid in 11, 21, 21:
        session.add_sample(in_user_mode(*binaries.sort.get_pcs("merge")), pid=11, tid=tid)
    converter.convert_dump(session, *binaries.options, "-f", "pprof")

    def get_pprof_output(*options):
        done = converter.run_command(pprof, "-sample_index=samples", *options, converter.out)
        assert done.returncode == 0, done.stderr
        return done.stdout.decode()

    assert get_pprof_output("-top").startswith("File: sort\n")
    assert re.search(r"tid: Total 5.0\n +2.0 \(40.00%\): 21\n", get_pprof_output("-tags"))
    for elf, name, count in (binaries.sort, "merge", 3), (binaries.kernel, "trap", 1), (
            binaries.pie, "compare", 1):
        for _ in range(5):  # pprof takes its samples in a random order
            assert re.search(rf"{count} +{count} +\w*{elf.get_pcs(name)[0]:x}: mov",
                             get_pprof_output(f"-disasm={name}"))


def parse_hotspot_stacks(stream):
    """Reads the parser's QDataStream: events with a little-endian size and big-endian fields."""
    location, symbol, string, sample = 3, 4, 5, 13
    strings, names, parents, stacks = {}, {}, {}, collections.Counter()
    at = len(b"QPERFSTREAM\0") + 4
    while at < len(stream):
        size = int.from_bytes(stream[at:at + 4], "little")
        kind, body, at = stream[at + 4], stream[at + 5:at + 4 + size], at + 4 + size
        words = [int.from_bytes(body[i:i + 4], "big") for i in range(0, len(body), 4)]
        if kind == string:
            strings[words[0]] = body[8:].decode()
        elif kind == location:
            parents[words[0]] = words[-1]
        elif kind == symbol:
            names[words[0]] = strings.get(words[1])
        elif kind == sample:
            stacks[tuple(names.get(frame) or names.get(parents[frame])
                         for frame in words[6:6 + words[5]])] += 1
    return stacks
