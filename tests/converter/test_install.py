"""Each installation method produces tools that work after the source tree is deleted."""
import re
import shutil

import pytest

from support.paths import TOP
from support.process import get_output, run_command

# The flags only shorten the build.
MAKE = "env", "-u", "OBJ", "make", "HOST_CFLAGS=-O0"
USER = """#include <kprof2perf.h>
int main(int, char **words)
{
    kprof2perf_options options = {};
    kprof2perf_result result;
    options.input = words[1], options.output = words[2], options.format = KPROF2PERF_FOLDED;
    return kprof2perf_convert(&options, &result) || result.samples != 50;
}"""


@pytest.fixture(scope="module")
def tarball(tmp_path_factory):
    directory = tmp_path_factory.mktemp("dist")
    get_output(*MAKE, "-C", TOP, "dist", f"OBJ={directory}")
    return next(directory.glob("kprof-*.tar.gz"))


def unpack_tarball(tarball, directory):
    get_output("tar", "-C", directory, "-xf", tarball)
    return directory / tarball.name.removesuffix(".tar.gz")


def check_installation(converter, binaries, prefix):
    session = binaries.create_busy_session(50)
    converter.dump.write_bytes(session.encode())
    assert converter.run_command(prefix / "bin/kprof2perf", "dump", "-o", "out",
                                 *binaries.options).returncode == 0
    assert converter.read_perf_stacks() == session.reference
    assert "kprof2perf" in get_output("man", "-M", prefix / "share/man", "kprof2perf")
    assert "--pull" in get_output("man", "-M", prefix / "share/man", "kprof-attach")
    assert "--pull" in get_output(prefix / "bin/kprof-attach", "--help")
    assert (prefix / "share/doc/kprof/format.md").exists()
    links = [page.parent / link for page in prefix.rglob("*.md")
             for link in re.findall(r"\]\((?!http)([^)#]+)", page.read_text())]
    assert len(links) > 100 and [link for link in links if not link.exists()] == []
    assert (prefix / "share/kprof/ports/rust/build/checks.rs").exists()
    get_output("gcc", "-std=c11", "-ffreestanding", "-fsyntax-only", prefix / "share/kprof/kprof.c")


def list_files(directory):
    return [path for path in directory.rglob("*") if not path.is_dir()]


def test_tarball_installs_command_and_library(converter, binaries, tarball):
    source, prefix = unpack_tarball(tarball, converter.directory), converter.directory / "my prefix"
    get_output(*MAKE, "-C", source, "install", f"PREFIX={prefix}")
    get_output(*MAKE, "-C", source, "dist")
    assert (source / "obj" / tarball.name).read_bytes() == tarball.read_bytes()
    shutil.rmtree(source)
    check_installation(converter, binaries, prefix)
    converter.environment["PKG_CONFIG_PATH"] = str(prefix / "lib/pkgconfig")
    (converter.directory / "user.cc").write_text(USER)
    done = converter.run_command(
        "sh", "-c", 'eval "g++ user.cc $(pkg-config --cflags --libs kprof2perf)" && '
        "./a.out dump out")
    assert (done.returncode, done.stderr, converter.read_folded_stacks().total()) == (0, "", 50)


def test_debian_package_installs(converter, binaries, tarball):
    source = unpack_tarball(tarball, converter.directory)
    get_output(*MAKE, "-C", source, "deb")
    (package,) = source.glob("obj/kprof_*.deb")
    assert "libdw1" in get_output("dpkg-deb", "--field", package, "Depends")
    get_output("dpkg-deb", "--extract", package, converter.directory / "root")
    shutil.rmtree(source)
    check_installation(converter, binaries, converter.directory / "root/usr")


def test_git_clone_installs_to_destdir_and_uninstalls(converter, binaries, tarball):
    origin, clone = unpack_tarball(tarball, converter.directory), converter.directory / "clone"
    identity = "-c", "user.name=test", "-c", "user.email=test@example.invalid"
    for command in ["init"], ["add", "."], [*identity, "commit", "-m", "Import"]:
        get_output("git", "-C", origin, *command)
    get_output("git", "clone", f"file://{origin}", clone)
    where = f"DESTDIR={converter.directory}/stage", "PREFIX=/opt/kprof"
    get_output(*MAKE, "-C", clone, "install", *where)
    rejected = run_command(*MAKE, "-C", clone, "install", f"PREFIX={origin}/LICENSE", status=None)
    assert rejected.returncode and "choose another PREFIX" in rejected.stderr
    shutil.rmtree(clone)
    prefix = converter.directory / "stage/opt/kprof"
    check_installation(converter, binaries, prefix)
    assert "prefix=/opt/kprof\n" in (prefix / "lib/pkgconfig/kprof2perf.pc").read_text()
    get_output(*MAKE, "-C", origin, "uninstall", *where)
    assert list_files(converter.directory / "stage") == []
