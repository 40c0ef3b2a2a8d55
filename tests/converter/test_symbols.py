"""Each address resolves to the symbol of the code that ran there, or to none."""
import shutil

import pytest

from support import encoder
from support.binaries import CAT, GCC, KERNEL, SORT, build_elf, generate_source, get_clang_command
from support.encoder import KERNEL_PID, Session, in_kernel_mode, in_user_mode
from support.process import get_output

BASE = 0x7F0000000000


def test_mappings_resolve_by_sample_time(converter, binaries):
    session = binaries.create_session()
    main = in_user_mode(*binaries.cat.get_pcs("copy"))
    session.add_sample(main, pid=10)
    session.exec_program(10, "/bin/sort", binaries.sort)  # exec
    session.add_sample(in_user_mode(*binaries.sort.get_pcs("merge")), pid=10)
    session.exec_program(10, "/bin/pie", binaries.pie, BASE)
    session.add_sample(in_user_mode(*binaries.pie.get_pcs("compare", base=BASE), *main.frames),
                       pid=10, cpu=1)
    session.add_mapping(10, BASE + binaries.pie.get_address("merge"),
                        binaries.pie.symbols["merge"][1])  # munmap
    session.add_sample(
        in_user_mode(*binaries.pie.get_pcs("compare", "merge", "sort_main", base=BASE)), pid=10)
    session.map_elf(10, "/bin/cat", binaries.cat,
                    BASE + binaries.pie.text[0] - binaries.cat.text[0])
    session.add_sample(
        in_user_mode(BASE + binaries.pie.text[0] + binaries.cat.get_address("main") + 4 -
                     binaries.cat.text[0]), pid=10)
    session.add_exit(10)
    session.add_sample(in_kernel_mode(*binaries.kernel.get_pcs("schedule")), pid=10)
    session.exec_program(10, "/bin/cat", binaries.cat)  # the pid is reused
    session.add_sample(in_user_mode(*binaries.cat.get_pcs("read_some")), pid=10)
    session.add_exit(10)
    session.add_sample(main, pid=10)  # reused again, with its sideband records lost
    session.sample_blocks.reverse()
    assert converter.convert_to_stacks(session, *binaries.options) == dict.fromkeys([
        ("cat", "copy"), ("sort", "merge"), ("pie", "compare", "[unknown]"),
        ("pie", "compare", "[unknown]", "sort_main"), ("pie", "main"), ("pie", "schedule"),
        ("cat", "read_some"), ("[unknown]", "[unknown]")], 1)


def test_thread_names_resolve(converter, binaries):
    session, trap = binaries.create_session(), in_kernel_mode(*binaries.kernel.get_pcs("trap"))
    copy = in_user_mode(*binaries.cat.get_pcs("copy"))
    session.add_task(0, "idle", flags=1)
    session.add_task(3, "kworker/0", flags=1)
    session.add_sample(trap)
    session.add_sample(trap, pid=3)
    session.add_sample(copy, pid=10, tid=20)
    session.add_task(10, "reader", tid=20)
    session.add_sample(copy, pid=10, tid=20)
    session.add_exit(10, 20)
    session.add_sample(in_user_mode(*binaries.sort.get_pcs("merge")), pid=11, tid=20)
    assert set(converter.convert_to_stacks(session, *binaries.options)) == {
        ("idle", "trap"), ("kworker/0", "trap"), ("cat", "copy"), ("reader", "copy"),
        ("sort", "merge")}


def test_sample_before_sideband_uses_first_record(converter, binaries):
    session = Session(binaries.kernel)
    session.add_sample(in_user_mode(*binaries.cat.get_pcs("copy")), pid=10)
    session.exec_program(10, "/bin/cat", binaries.cat)
    session.map_elf(10, "/bin/sort", binaries.sort)
    assert converter.convert_to_stacks(session, *binaries.options) == {("cat", "copy"): 1}


@pytest.mark.parametrize("machine, base, offset, build_id", [
    ("x86_64", 0x100000, 0x3F00000, True), ("x86_64", 0, 0, False),
    ("aarch64", 0xFFFF000040080000, -0x200000, False), ("riscv64", 0x80000000, 0, False),
    ("riscv32", 0x80000000, 0x1000, False), ("i386", 0xC0100000, 0, False),
    ("thumb", 0x8000, 0x10000, True), ("arm", 0x8000, 0, False), ("powerpc", 0x10000000, 0, False),
])
def test_relocated_kernel_resolves_on_every_arch(converter, machine, base, offset, build_id):
    elf = build_elf(converter.directory / "k.elf", KERNEL, compiler=GCC[machine], base=base,
                    build_id=build_id)
    session = Session(elf, offset=offset, name="toy")
    session.add_sample(in_kernel_mode(*elf.get_pcs("idle_loop", "schedule", "entry", base=offset)))
    assert converter.convert_to_stacks(session, "-k",
                                       elf) == {("toy", "idle_loop", "schedule", "entry"): 1}
    assert ("the match is unchecked" in converter.messages) != build_id
    assert "[k] idle_loop" in converter.run_perf("report")


def test_position_independent_kernel_resolves(converter):
    elf = build_elf(converter.directory / "k.elf", KERNEL, "-shared", "-fpic")
    session = Session(elf, offset=BASE)
    session.add_sample(in_kernel_mode(*elf.get_pcs("trap", "schedule", base=BASE), 0x1234))
    assert converter.convert_to_stacks(session, "-k",
                                       elf) == {("kernel", "trap", "schedule", "[unknown]"): 1}


def test_kernel_code_outside_text_resolves(converter):
    source = '__attribute__((section(".init.code"))) int boot(int n) { return n + 1; }\n'
    elf = build_elf(converter.directory / "k.elf", source + KERNEL, base=0x100000)
    session = Session(elf, offset=0x5000)
    session.add_sample(in_kernel_mode(*elf.get_pcs("boot", "entry", base=0x5000)))
    session.add_sample(in_kernel_mode(*elf.get_pcs("trap", "boot", base=0x5000)))
    assert set(converter.convert_to_stacks(session, "-k", elf)) == {
        ("kernel", "boot", "entry"), ("kernel", "trap", "boot")}


def test_replaced_module_resolves(converter, binaries):
    net = build_elf(converter.directory / "lib/net.ko", generate_source("send", "receive"), "-c",
                    build_id=False)
    session, base = binaries.create_session(), 0xFFFFFFFFA0000000
    trap = binaries.kernel.get_pcs("trap")
    session.add_mapping(KERNEL_PID, base, 0x1000, 0x40, b"", "/lib/net.ko")
    session.add_sample(in_kernel_mode(*net.get_pcs("receive", "send", base=base), *trap))
    offset = base - binaries.pie.text[0]
    session.add_mapping(KERNEL_PID, base, 0x1000)
    session.add_sample(in_kernel_mode(*net.get_pcs("receive", base=base), *trap))
    session.map_elf(KERNEL_PID, "/bin/pie", binaries.pie, offset)
    session.add_sample(in_kernel_mode(*binaries.pie.get_pcs("merge", base=offset), *trap))
    assert set(
        converter.convert_to_stacks(session, *binaries.options, "--root",
                                    converter.directory)) == {("kernel", "receive", "send", "trap"),
                                                              ("kernel", "[unknown]", "trap"),
                                                              ("kernel", "merge", "trap")}


def test_sessions_of_several_boots_convert_together(converter, binaries):
    first, second = binaries.create_busy_session(50), Session(
        binaries.kernel, number=2, offset=0x200000)
    second.exec_program(10, "/bin/sort", binaries.sort)
    second.add_sample(in_kernel_mode(*binaries.kernel.get_pcs("trap", base=0x200000)),
                      in_user_mode(*binaries.sort.get_pcs("merge")), pid=10)
    second.add_sample(in_user_mode(*binaries.sort.get_pcs("merge")), pid=11)
    dump, later = first.encode() + second.encode(), {
        ("sort", "trap", "merge"): 1, ("[unknown]", "[unknown]"): 1}
    first.reference.update(later)
    assert converter.convert_to_stacks(dump, *binaries.options) == first.reference
    assert converter.convert_to_stacks(dump, *binaries.options, "--session", "2") == later
    assert "there is no session 3" in converter.expect_failure(dump, "--session", "3")


@pytest.mark.parametrize("options", [[], ["-N"]])
def test_host_files_are_not_used_for_symbols(converter, binaries, options):
    """The guest's path is an ELF file on the host, and its kernel has Linux's addresses."""
    session = Session()
    session.exec_program(10, str(binaries.cat), binaries.cat, build_id=b"")
    session.exec_program(11, str(binaries.sort), binaries.sort, build_id=b"not this one")
    session.add_sample(in_kernel_mode(0xFFFFFFFF81100000),
                       in_user_mode(*binaries.cat.get_pcs("copy")), pid=10)
    session.add_sample(in_user_mode(*binaries.sort.get_pcs("merge")), pid=11)
    messages = converter.convert_dump(session, *options)
    assert f"no symbols for {binaries.cat}: pass its directory" in messages
    assert "with -k" in messages
    assert set(converter.read_perf_stacks(quiet=False)) == {
        ("cat", "[unknown]", "[unknown]"), ("sort", "[unknown]")}


def test_symlinks_resolve_inside_root(converter, binaries):
    root = converter.directory / "root"
    (root / "bin").mkdir(parents=True)
    shutil.copy(binaries.sort, root / "box")
    for name, target in ("inside", "/bin/../../box"), ("outside", binaries.cat), ("loop", "loop"):
        (root / "bin" / name).symlink_to(target)
    session = Session(binaries.kernel)
    for pid, (name, elf, build_id) in enumerate([("inside", binaries.sort, b""),
                                                 ("outside", binaries.cat, b""),
                                                 ("loop", binaries.cat, b""),
                                                 ("outside", binaries.cat, None)], 1):
        session.exec_program(pid, f"/bin/{name}", elf, build_id=build_id)
        session.add_sample(in_user_mode(*elf.get_pcs("entry")), pid=pid)
    assert set(converter.convert_to_stacks(session, "-k", binaries.kernel, "--root", root)) == {
        ("inside", "entry"), ("outside", "[unknown]"), ("loop", "[unknown]"), ("outside", "entry")}


def test_missing_rebuilt_and_ambiguous_programs_are_reported(converter, binaries):
    root = converter.directory / "root"
    for name, elf in ("a/twin", binaries.cat), ("b/twin", binaries.sort), ("bin/cat",
                                                                           binaries.sort):
        (root / name).parent.mkdir(parents=True)
        shutil.copy(elf, root / name)
    (root / "script").write_text("#!/bin/sh\necho this is no program\n")
    build_elf(root / "foreign", CAT, compiler=GCC["aarch64"])
    session = Session(binaries.kernel)
    for pid, (path, build_id) in enumerate([("/bin/cat", None), ("/gone", None), ("/twin", b""),
                                            ("/script", b""), ("/foreign", b"")], 1):
        session.exec_program(pid, path, binaries.cat, build_id=build_id)
        session.add_sample(in_user_mode(*binaries.cat.get_pcs("copy")), pid=pid)
    session.exec_program(9, "/bin/never-sampled", binaries.cat)
    stacks = converter.convert_to_stacks(session, "-k", binaries.kernel, "--root", root)
    assert {stack[1] for stack in stacks} == {"[unknown]"}
    for words in (f"/bin/cat: {root}/bin/cat has been rebuilt", "/gone: it is in no --root",
                  "/twin: both ", "not an ELF file", "is for another architecture"):
        assert words in converter.messages
    assert "never-sampled" not in converter.messages


def test_build_id_selects_among_files_of_one_name(converter, binaries):
    for directory, elf in ("old", binaries.cat), ("new", binaries.sort):
        (converter.directory / "builds" / directory).mkdir(parents=True)
        shutil.copy(elf, converter.directory / "builds" / directory / "tool")
    session = Session(binaries.kernel)
    for pid, elf, name in (1, binaries.cat, "copy"), (2, binaries.sort, "merge"):
        session.exec_program(pid, "/bin/tool", elf)
        session.add_sample(in_user_mode(*elf.get_pcs(name)), pid=pid)
    assert set(converter.convert_to_stacks(session, "-k", binaries.kernel, "--root",
                                           "builds/")) == {("tool", "copy"), ("tool", "merge")}


def test_programs_linked_at_zero_resolve_separately(converter):
    session, options = Session(arch=encoder.RISCV64), ["--root", "user"]
    for pid, name, source, function in [(1, "_cat", CAT, "copy"),
                                        (2, "sort", SORT, "merge"),
                                        (3, "_other", SORT, "merge")]:
        elf = build_elf(converter.directory / "user" / name, source, "-Wl,-N",
                        compiler=GCC["riscv64"], base=0, build_id=False)
        session.add_task(pid, name.strip("_"))
        session.add_sample(in_user_mode(*elf.get_pcs(function, "entry")), pid=pid)
    assert set(converter.convert_to_stacks(session, *options, "--map", "cat=user/_cat")) == {
        ("cat", "copy", "entry"), ("sort", "merge", "entry"), ("other", "[unknown]", "[unknown]")}
    assert "pass --map other=ELF" in converter.messages and "unchecked" in converter.messages


@pytest.mark.parametrize("build_id, location", [(True, "beside"), (False, "elsewhere"),
                                                (True, "id")])
def test_separate_debug_files_provide_symbols(converter, build_id, location):
    root = converter.directory / "root"
    built = [build_elf(root / "kernel", KERNEL, base=0x100000, build_id=build_id),
             build_elf(root / "bin/cat", CAT, build_id=build_id)]
    session = Session(built[0])
    session.exec_program(1, "/bin/cat", built[1])
    session.add_sample(in_kernel_mode(*built[0].get_pcs("trap")),
                       in_user_mode(*built[1].get_pcs("copy")), pid=1)
    for elf in built:
        name = elf.build_id.hex()
        debug = {"beside": elf.path.with_suffix(".debug"), "elsewhere": root / "d" / elf.path.name,
                 "id": root / f"usr/lib/debug/.build-id/{name[:2]}/{name[2:]}.debug"}[location]
        debug = debug.with_suffix(".debug")
        debug.parent.mkdir(parents=True, exist_ok=True)
        get_output("objcopy", "--only-keep-debug", elf, debug)
        get_output("objcopy", "-S", *[f"--add-gnu-debuglink={debug}"] * (location != "id"), elf)
    assert converter.convert_to_stacks(session, "-k", built[0], "--root",
                                       root) == {("cat", "trap", "copy"): 1}


def test_stripped_file_is_reported(converter, binaries):
    get_output("strip", "-o", converter.directory / "cat", binaries.cat)
    assert "cat is stripped" in converter.convert_dump(
        binaries.create_busy_session(9), "--map", "/bin/cat=cat")


def test_cached_symbols_survive_rebuild(converter):
    stacks = []
    for name in "before", "after":
        elf = build_elf(converter.directory / "k", generate_source("kprof_init", name),
                        build_id=False)
        session = Session(elf)
        session.add_sample(in_kernel_mode(*elf.get_pcs(name)))
        converter.out = converter.directory / name
        converter.convert_dump(session, "-k", elf)
    for name in "before", "after":
        converter.out = converter.directory / name
        stacks += converter.read_perf_stacks()
    assert stacks == [("kernel", "before"), ("kernel", "after")]


def test_perf_resolves_without_buildid_cache(converter, binaries):
    session = binaries.create_busy_session(50)
    assert f"perf report -k {binaries.kernel}" in converter.convert_dump(
        session, *binaries.options, "-N")
    assert not (converter.directory / ".debug").exists()
    assert converter.read_perf_stacks("-k", binaries.kernel) == session.reference
    (converter.directory / ".debug").write_text("a file in the way")
    assert "cannot fill perf's build-id cache" in converter.convert_dump(session, *binaries.options)
    assert converter.read_perf_stacks("-k", binaries.kernel) == session.reference


def test_cache_directory_follows_perfconfig(converter, binaries):
    (converter.directory /
     ".perfconfig").write_text(f"[buildid]\n\tdir = {converter.directory}/my cache \n")
    session = binaries.create_busy_session(50)
    assert converter.convert_to_stacks(session, *binaries.options) == session.reference
    assert not (converter.directory / ".debug").exists()


def test_guest_strings_are_sanitized(converter, binaries):
    session = Session(binaries.kernel)
    session.add_task(1, b"a;b %s\n\x1b[31m\xff\xc3\xa9\xe2\x82\xac\xed\xa0\x80\xc3")
    session.map_elf(1, "/../../../../escape/cat", binaries.cat)
    session.add_sample(in_user_mode(*binaries.cat.get_pcs("copy")), pid=1)
    converter.convert_dump(session, *binaries.options, "-f", "folded")
    assert converter.out.read_bytes().startswith(b"a:b %s??[31m\xff")
    converter.convert_dump(session, *binaries.options, "-f", "pprof")
    assert converter.read_pprof().count_stacks() == {("a;b %s??[31m?é€????", "copy"): 1}
    converter.convert_dump(session, *binaries.options)
    assert [each.stack for each in converter.read_samples()] == [("copy",)]
    assert not list(converter.directory.parent.glob("escape"))


def test_cpp_and_rust_names_are_demangled(converter):
    names = {"_ZN3net6Socket4sendEPKci": "net::Socket::send",
             "_ZN4core3fmt5write17h0123456789abcdefE": "core::fmt::write",
             "_RNvNtCs1234_7mycrate3foo3bar": "mycrate::foo::bar"}
    elf = build_elf(converter.directory / "k", generate_source("kprof_init", *names))
    session = Session(elf)
    session.add_sample(in_kernel_mode(*elf.get_pcs(*names)))
    converter.convert_dump(session, "-k", elf, "-f", "folded")
    assert converter.read_folded_stacks() == {("kernel", *names.values()): 1}
    converter.convert_dump(session, "-k", elf, "-f", "pprof")
    assert converter.read_pprof().count_stacks() == {("kernel", *names.values()): 1}


@pytest.mark.parametrize("compiler", [GCC["x86_64"], get_clang_command("x86_64")],
                         ids=["gcc", "clang"])
def test_pprof_has_lines_and_inlined_frames(converter, compiler):
    elf = build_elf(
        converter.directory / "k", """#define INLINE static inline __attribute__((always_inline))
        INLINE void inner(void) { __asm__ volatile("int3; int3"); }
        INLINE void middle(void) { inner(); }
        void entry(void) { middle(); }
        void kprof_init(void) {}""", "-O2", compiler=compiler)
    session = Session(elf)
    session.add_sample(in_kernel_mode(elf.get_address("entry"), elf.get_address("entry") + 2))
    converter.convert_dump(session, "-k", elf, "-f", "pprof")
    lines = [("inner", "k.src", 2), ("middle", "k.src", 3), ("entry", "k.src", 4)]
    assert list(converter.read_pprof().read_samples()) == [("kernel", [lines, lines], [1, 10**6])]
