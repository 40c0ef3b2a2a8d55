"""Each sample resolves to the process, thread and mappings at its timestamp."""
import collections
import random
import re
import shutil

import pytest

from support.binaries import build_elf, generate_source
from support.encoder import Session, encode_record, in_kernel_mode, in_user_mode
from support.paths import KPROF2PERF
from support.process import get_output


def count_comm_leaves(stacks):
    return collections.Counter(stack[:2] for stack in stacks.elements())


def test_main_thread_rename_is_not_exec(converter, binaries):
    session, copy = binaries.create_session(), in_user_mode(*binaries.cat.get_pcs("copy"))
    session.add_sample(copy, pid=10)
    session.rename_task(10, "ui/loop")
    session.add_sample(copy, pid=10)
    session.add_sample(copy, pid=10, tid=20)
    session.exec_program(10, "/bin/sort", binaries.sort)
    session.add_sample(in_user_mode(*binaries.sort.get_pcs("merge")), pid=10)
    assert count_comm_leaves(converter.convert_to_stacks(session, *binaries.options)) == {
        ("cat", "copy"): 2, ("ui/loop", "copy"): 1, ("sort", "merge"): 1}


def test_unnamed_tasks_are_distinct(converter, binaries):
    session = Session(binaries.kernel, name="toy")
    for pid, tid in (0, 0), (0, 3), (5, 5), (5, 6), (7, 7), (7, 7):
        session.add_sample(in_kernel_mode(*binaries.kernel.get_pcs("trap")), pid=pid, tid=tid)
    stacks = converter.convert_to_stacks(session, *binaries.options)
    assert [(stack[0], count) for stack, count in stacks.items()] == [
        ("toy", 1), ("task-3", 1), ("task-5", 1), ("task-6", 1), ("task-7", 2)]


def test_numeric_name_suffix_is_not_parsed_as_count(converter):
    session = Session()
    session.add_task(5, "worker 12", flags=1)
    session.add_sample(in_kernel_mode(0x1000), pid=5)
    converter.convert_dump(session, "-f", "folded")
    graph = get_output("perl", "/usr/share/perl5/Devel/NYTProf/flamegraph.pl", "--reverse",
                       converter.out)
    assert "worker_12 (1 samples, 100.00%)" in graph


@pytest.mark.parametrize("with_kernel", [True, False])
def test_process_mappings_resolve_kernel_mode_samples(converter, binaries, with_kernel):
    session = binaries.create_session()
    for pid, elf, name in [(10, binaries.cat, "copy"), (11, binaries.sort, "merge")] * 2:
        session.add_sample(in_kernel_mode(*elf.get_pcs(name)), pid=pid)
        session.add_sample(in_kernel_mode(*binaries.kernel.get_pcs("trap"), *elf.get_pcs(name)),
                           pid=pid)
    session.add_sample(in_kernel_mode(*binaries.cat.get_pcs("copy")))
    stacks = converter.convert_to_stacks(session, *binaries.options[0 if with_kernel else 2:])
    trap = "trap" if with_kernel else "[unknown]"
    assert {tuple(name for name in stack if name != "[incomplete]") for stack in stacks} == {
        ("cat", "copy"), ("sort", "merge"), ("cat", trap, "copy"), ("sort", trap, "merge"),
        ("kernel", "[unknown]")}
    assert re.search(r"cat +\[\.\] copy", converter.run_perf("report", "-s", "dso,sym"))


def test_perf_lists_process_by_executed_program(converter, binaries):
    session = binaries.create_session()
    session.add_task(12, "/bin/cat", parent=10)
    session.map_elf(12, "/bin/cat", binaries.cat)
    for pid in 10, 12:
        session.add_sample(in_user_mode(*binaries.cat.get_pcs("copy")), pid=pid)
    session.exec_program(12, "/bin/sort", binaries.sort)
    for _ in range(8):
        session.add_sample(in_user_mode(*binaries.sort.get_pcs("merge")), pid=12)
    session.names.append(encode_record(0x8A, "prof\0record\0--\0sort\0a b\0"))
    assert count_comm_leaves(converter.convert_to_stacks(session, *binaries.options)) == {
        ("cat", "copy"): 2, ("sort", "merge"): 8}
    assert re.findall(r"([\d.]+)% +(\S+)",
                      converter.run_perf("report", "-s", "pid", "--no-children", "-g",
                                         "none")) == [("90.00", "12:sort"), ("10.00", "10:cat")]
    assert re.search(r"12 +12 +10 \| +sort", converter.run_perf("report", "--tasks"))
    assert re.search(r"cmdline : .*prof record -- sort a b",
                     converter.run_perf("report", "--header-only"))
    summary = converter.run_command(KPROF2PERF, converter.dump, "--summary").stdout.decode()
    assert "command   prof record -- sort a b\n" in summary


def test_random_mappings_match_linear_search(converter, binaries):
    rng, session = random.Random(1), Session()
    mappings, threads, expected = [], {}, collections.Counter()
    session.add_task(1, "main")
    for step in range(3000):
        page, tid = rng.randrange(200), rng.randrange(2, 30)
        if step % 5 == 0:
            mappings.append((page, page + rng.choice([1, 1, 3, 40]), rng.random() < 0.7))
            start, end, has_file = mappings[-1]
            session.add_mapping(
                1, 0x100000 + start * 8, (end - start) * 8,
                binaries.pie.text[2] + binaries.pie.get_address("entry") - binaries.pie.text[0],
                binaries.pie.build_id, "/bin/pie" * has_file)
        elif step % 5 == 1:
            threads[tid] = f"t{step}"
            session.add_task(1, threads[tid], tid=tid)
        else:
            start, _, has_file = next((each for each in reversed(mappings)
                                       if each[0] <= page < each[1]), (0, 0, False))
            at = binaries.pie.get_address("entry") + (page - start) * 8
            names = [name for name, (low, size) in binaries.pie.symbols.items()
                     if has_file and low <= at < low + size]
            session.add_sample(in_user_mode(0x100000 + page * 8), pid=1, tid=tid, cpu=step % 3)
            expected[threads.get(tid, "main"), (*names, "[unknown]")[0]] += 1
    rng.shuffle(session.sample_blocks)
    assert count_comm_leaves(
        converter.convert_to_stacks(session, "--root", binaries.root)) == expected


def test_map_option_accepts_pattern(converter, binaries):
    (converter.directory / "user").mkdir()
    session = Session()
    for pid, (name, elf) in enumerate([("cat", binaries.cat), ("/bin/sort", binaries.sort)], 1):
        shutil.copy(elf, converter.directory / "user" / f"_{elf.path.name}")
        session.add_task(pid, name)
        session.add_sample(in_user_mode(*elf.get_pcs("entry")), pid=pid)
    session.add_task(3, "gone")
    session.add_sample(in_user_mode(*binaries.cat.get_pcs("entry")), pid=3)
    assert set(count_comm_leaves(converter.convert_to_stacks(session, "--map", "*=user/_*"))) == {
        ("cat", "entry"), ("sort", "entry"), ("gone", "[unknown]")}
    assert "usr: No such file" in converter.expect_failure(session, "--map", "*=usr/_*")


@pytest.mark.parametrize("separate_debug", [False, True])
def test_rebuilt_files_are_found_in_cache(converter, separate_debug):
    def build_all(name):
        source = generate_source("kprof_init", name)
        built = [build_elf(converter.directory / "root" / file, source, base=base)
                 for file, base in (("k", 0x100000), ("app", 0x400000))]
        for elf in built * separate_debug:
            get_output("objcopy", "--only-keep-debug", elf, f"{elf}.debug")
            get_output("strip", elf)
        return built

    def convert_to_all_formats(*options):
        converter.convert_dump(session, *options, "-f", "pprof")
        return list(converter.read_pprof().read_samples()), converter.convert_to_stacks(
            session, *options)

    system, app = build_all("before")
    session, options = Session(system), ("-k", system, "--root", "root")
    session.exec_program(1, "/app", app)
    session.add_sample(in_kernel_mode(*system.get_pcs("before")),
                       in_user_mode(*app.get_pcs("before")), pid=1)
    first = convert_to_all_formats(*options)
    assert first[0][0][1][0] == [("before", "k.src", 3)]
    build_all("after")
    assert convert_to_all_formats(
        *options) == first and converter.messages.count("the copy in perf's cache") == 2
    assert convert_to_all_formats() == first
    assert "is not the kernel that was profiled" in converter.expect_failure(
        session, *options, "-N")


def test_stripped_file_does_not_replace_cached_symbols(converter, binaries):
    session = binaries.create_session()
    session.add_sample(in_user_mode(*binaries.cat.get_pcs("copy")), pid=10)
    first = converter.convert_to_stacks(session, *binaries.options)
    get_output("strip", "-o", converter.directory / "cat", binaries.cat)
    assert converter.convert_to_stacks(session, "-k", binaries.kernel, "--map", "cat=cat") == first
    assert "cat.src:3" in converter.run_perf("report", "-s", "srcline", "-g", "none")
