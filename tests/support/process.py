"""Runs commands, for every test and benchmark."""
import os
import subprocess
import time
from typing import Any, Callable, TypeVar

from support.paths import OBJ, TOP

# Only a hang reaches this timeout, however slow the host.
TIMEOUT_SECONDS = int(os.environ.get("KPROF_TIME_LIMIT", 300))
# A nested make must not inherit the jobserver and the variables of `make test`.
MAKE_VARIABLES = ("MAKEFLAGS", "MFLAGS", "MAKELEVEL")
# Runs a command with no signal ignored, even under nohup or in a background job.
DEFAULT_SIGNALS = ("env", "--default-signal")
Value = TypeVar("Value")


def run_command(*command: object, status: int | None = 0, text: bool = True,
                **options: Any) -> subprocess.CompletedProcess[Any]:
    """Runs `command` and captures its output. It must exit with `status`, unless that is None.

    `text` applies to standard input and output; standard error is always decoded. The other
    options are those of subprocess.run().
    """
    environment = {name: value for name, value in options.pop("env", os.environ).items()
                   if name not in MAKE_VARIABLES}
    defaults = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "timeout": TIMEOUT_SECONDS,
                "errors": "replace" if text else None,
                "stdin": None if "input" in options else subprocess.DEVNULL}
    result = subprocess.run(list(map(str, command)), env=environment, **defaults | options)
    if isinstance(result.stderr, bytes):
        result.stderr = result.stderr.decode(errors="replace")
    assert status in (None, result.returncode), (
        f"{command} exited with status {result.returncode}, expected {status}\n"
        f"{(result.stdout or '')[-3000:]}\n{(result.stderr or '')[-4000:]}")
    return result


def get_output(*command: object, **options: Any) -> str:
    """Returns the standard output of run_command()."""
    return str(run_command(*command, **options).stdout)


def run_make(*arguments: object, **options: Any) -> subprocess.CompletedProcess[str]:
    """Runs the checkout's make, with the current build directory unless `arguments` set OBJ."""
    return run_command("make", "-C", TOP, f"OBJ={os.path.relpath(OBJ, TOP)}", *arguments, **options)


def wait_until(condition: Callable[[], Value]) -> Value:
    """Polls `condition`, and returns its first true value."""
    deadline = time.monotonic() + TIMEOUT_SECONDS
    while not (value := condition()):
        assert time.monotonic() < deadline, f"timeout: {condition} false for {TIMEOUT_SECONDS} s"
        time.sleep(0.02)
    return value
