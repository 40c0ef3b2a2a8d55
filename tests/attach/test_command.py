"""The command line, its documents, and --top in a real terminal."""

import re
import shlex

import pytest

from attach.targets import (ATTACH, assert_error_line, build_kernel, create_socket_directory,
                            start_qemu, wait_until_resumed)
from support.paths import TOP
from support.process import get_output, run_command, wait_until


@pytest.mark.parametrize("arguments, cause", [
    ("", "missing TARGET"), ("sock", "missing option -k"), ("sock kernel", "expected one TARGET"),
    ("sock -k", "-k needs a value"), ("sock -k k -F 0", "from 1 to"), ("sock -k k -F 1k", "'1k'"),
    ("sock -k k --duration 1m", "'1m'"), ("sock -k k --map x", "NAME=ELF"),
    ("sock -k k --top -o -", "is used by --top"), ("sock -k k --frob", "unknown option --frob")])
def test_usage_error_exits_with_status_2(arguments, cause):
    done = run_command(ATTACH, *arguments.split(), status=None)
    assert_error_line(done.stderr, cause)
    assert (done.returncode, done.stdout) == (2, "")


def test_every_option_is_documented():
    page = run_command("man", "--warnings", "-l", TOP / "packaging/kprof-attach.1")
    documents = get_output(ATTACH, "--help"), page.stdout
    options = re.findall(r'\{"([a-z-]+)", \w+_argument',
                         (TOP / "tools/kprof-attach/main.c").read_text())
    assert page.stderr == "" and len(options) > 10
    assert all(f"--{option}" in document for option in options for document in documents)


def test_top_renders_in_terminal(tmp_path):
    def run_tmux(*command):
        return get_output("tmux", "-f", "/dev/null", "-S", directory / "tmux", *command,
                          status=None)

    def wait_for_screen(pattern):
        return wait_until(lambda: re.search(pattern, run_tmux("capture-pane", "-p"), re.S))[0]

    kernel = build_kernel("cortex-m", tmp_path / "kernel")
    with start_qemu("cortex-m", kernel) as target, create_socket_directory() as directory:
        command = shlex.join([str(ATTACH), target.address, "-k", str(kernel), "--top"])
        run_tmux(
            "new-session", "-d", "-x", "100", "-y", "24", "-c", tmp_path, "sh", "-c",
            f"before=$(stty -g); {command}; echo status $?; "
            'test "$before" = "$(stty -g)" && echo restored; read line')
        try:
            wait_for_screen(r"was halted.*Function\n[^\n]*\] run_heavy_loop\n"
                            r"[^\n]*\] run_light_loop\n.*q quit")
            run_tmux("send-keys", "s", "w")
            wait_for_screen(r"of the whole run.*Function\n[^\n]*100.00% +kernel.*sort by self")
            run_tmux("resize-window", "-x", "30", "-y", "6")
            wait_for_screen(r"\A([^\n]*\n){5}q quit")
            run_tmux("resize-window", "-x", "100", "-y", "24")
            run_tmux("send-keys", "q")
            assert "q quit" not in wait_for_screen(r".*\] run_heavy_loop\n.*status 0\nrestored.*")
        finally:
            run_tmux("kill-server")
        assert wait_until_resumed(target)
    assert [path.name for path in tmp_path.iterdir()] == ["kernel"]
