"""Selects between the QEMU of `scripts/setup qemu` and the system's, which may be older."""
import functools
import os
import re
import shutil

import pytest

from support.paths import DEPS
from support.process import get_output


def get_system_path():
    """Returns PATH without the directory of `scripts/setup qemu`."""
    return os.pathsep.join(directory for directory in os.get_exec_path()
                           if directory != str((DEPS / "qemu/bin").resolve()))


@functools.cache
def get_qemu_version(path):
    text = get_output(shutil.which("qemu-system-x86_64", path=path), "--version")
    return tuple(map(int, re.search(r"version (\d+)\.(\d+)", text).groups()))


def require_new_qemu():
    if get_qemu_version(os.environ["PATH"]) < (9, 2):
        pytest.skip("needs QEMU 9.2 or later, which `scripts/setup qemu` could not provide")


def get_old_qemu_path():
    if get_qemu_version(get_system_path()) >= (8, 1):
        pytest.skip("needs a system QEMU older than 8.1")
    return get_system_path()


def select_qemu_that_reports_halts(monkeypatch):
    """From 8.1, QEMU's GDB server does not report that the monitor had stopped the machine."""
    monkeypatch.setenv("PATH", get_old_qemu_path())
