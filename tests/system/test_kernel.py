"""The reference kernel, its shell and its utilities."""

import re

import pytest

from support.guest import PROGRAMS

# Each command, with its status and its output.
SHELL = {
    "echo a   'b  c' \"d  $?\" e\\ f '$?' \"\"": (0, "a b  c d  0 e f $? \n"),
    "false; echo $?; true; echo $?": (0, "1\n0\n"),
    "false && echo no || echo yes; true || echo no": (0, "yes\n"),
    "echo one | cat | cat": (0, "one\n"),
    "true | false": (1, ""),
    "echo a > /tmp/f; echo b >> /tmp/f; cat < /tmp/f; rm /tmp/f; cat /tmp/f":
        (1, "a\nb\ncat: /tmp/f: No such file or directory\n"),
    "cat /none 2> /dev/null": (1, ""),
    "sleep 100 & p=$!; kill $p; wait $p": (143, ""),
    "(sleep 0.01; echo late) & wait; echo after": (0, "late\nafter\n"),
    "false & p=$!; sleep 0.05; true & wait $p; s=$?; wait; exit $s": (1, ""),
    "cat /dev/zero | true": (0, ""),
    "mkdir /tmp/d; cd /tmp/d; cp /bin/true /bin/false .; ls; ./false || rm true false ../d":
        (0, "false\ntrue\n"),
    "echo keep > /tmp/s; cp /tmp/s /tmp; cat /tmp/s; rm /tmp/s":
        (0, "cp: /tmp/s and /tmp/s are the same file\nkeep\n"),
    "echo a # b": (0, "a\n"),
    "echo a &&\r\n echo b\r": (0, "a\nb\n"),
    "nonesuch": (127, "sh: nonesuch: command not found\n"),
    "/etc/commands": (126, "sh: /etc/commands: not an ELF program for ARCH\n"),
    "sh -c 'echo \"a'": (2, "sh: syntax error: unterminated quote\n"),
    "sh -c 'echo a | | b'": (2, "sh: syntax error: expected a command\n"),
    "sh -c 'echo a >'": (2, "sh: syntax error: expected a file name after the redirection\n"),
    "sleep 1x": (2, "usage: sleep SECONDS, from 0 to 1000000000\n"),
    "kill 2": (1, "kill: 2: cannot kill a kernel thread\n"),
    "pin 4 true": (1, "pin: 4: invalid CPU 4; expected 0 to 3\n"),
    "cat": (0, ""),
}
CALLS = ["posix threads", "cd /tmp; posix files", "cd /host; posix files", "posix limits",
         "moved threads"]


@pytest.fixture(scope="module")
def outputs(shared):
    shared.compile_source(PROGRAMS / "posix.c", "-lm", "-Wno-infinite-recursion")
    shared.compile_source(PROGRAMS / "posix.c", "-lm", "-static-pie", "-pthread", name="moved")
    (shared.out / "from host").write_bytes(bytes(range(256)) * 100)
    commands = [*SHELL, *CALLS, "posix crashes", "posix mappings", "posix hog", "ps",
                "cp '/host/from host' /tmp/copy; cp /tmp/copy /host; rm /tmp/copy"]
    return shared.run_each({"before": "free", **dict(zip(commands, commands)), "after": "free"},
                           smp=4, mem=128)


@pytest.mark.parametrize("command", SHELL, ids=range(len(SHELL)))
def test_shell_follows_posix_semantics(outputs, arch, command):
    status, output = SHELL[command]
    assert outputs[command] == (status, output.replace("ARCH", arch))


@pytest.mark.parametrize("command", CALLS)
def test_system_calls_pass_checks(outputs, command):
    assert outputs[command] == (0, "")


@pytest.mark.parametrize("command, faults", [("posix crashes", 6), ("posix mappings", 1)])
def test_crash_kills_only_its_process(outputs, command, faults):
    status, output = outputs[command]
    assert (status, output.count(": fault at pc")) == (0, faults), output


def test_out_of_memory_kills_process(outputs):
    status, output = outputs["posix hog"]
    assert status == 137 and "out of memory" in output


def test_ps_lists_processes_and_kernel_threads(outputs):
    assert re.search(r"1 +0 +1 /bin/sh\n +2 +0 +1 \[kprof-poll\]\n", outputs["ps"][1])


def test_host_file_copy_is_identical(outputs, shared):
    assert (shared.out / "copy").read_bytes() == (shared.out / "from host").read_bytes()


def test_kernel_leaks_no_memory(outputs):
    assert outputs["before"] == outputs["after"]


def test_sleep_is_precise_under_load(outputs, shared):
    shared.run_script("posix sleeps && (kwork spin 1000 & sleep 0.01; posix sleeps)", icount=True)


def test_eight_cpus_boot(machine):
    output = machine.run_script("pin 7 cat /proc/interrupts", smp=8, mem=2048).stdout
    assert len(re.findall(r"cpu\d_interrupts [1-9]", output)) == 8
