"""scripts/check-layers rejects each kind of dependency on a higher layer."""
import pytest

from support.paths import TOP
from support.process import run_command

VALID_FILES = {
    "low/low.h": "int low(void);",
    "low/low.c": '#include "low.h"\nint low(void) { return 1; }',
    "high/high.h": '#include "../low/low.h"\nint high(void);\nextern int level;',
    "high/high.c": '#include "high.h"\nint level;\nint high(void) { return low(); }',
    "shared/both.h": '#include "../high/high.h"',
}


def run_check(directory, files, layers=("low", "high")):
    for name, text in {**VALID_FILES, **files}.items():
        (directory / name).parent.mkdir(exist_ok=True)
        (directory / name).write_text(text + "\n")
    done = run_command(TOP / "scripts/check-layers", *layers, "--", "gcc", "-I.", cwd=directory,
                       status=None)
    return done.returncode, done.stderr


def test_downward_dependencies_pass(tmp_path):
    assert run_check(tmp_path, {}) == (0, "")


@pytest.mark.parametrize("name, text, fault", [
    ("low/bad.c", '#include "../high/high.h"', "includes high/high.h"),
    ("low/bad.c", "#include <shared/both.h>", "includes high/high.h"),
    ("low/bad.h", "#include <high/high.h>", "includes high/high.h"),
    ("low/bad.c", "int high(void); int f(void) { return high(); }", "links to high in high/high.c"),
    ("low/bad.c", "extern int level; int *p = &level;", "links to level in high/high.c"),
])
def test_upward_dependency_is_reported(tmp_path, name, text, fault):
    assert run_check(tmp_path,
                     {name: text}) == (1, f"check-layers: {name} {fault}, a higher layer\n")


def test_single_file_can_be_a_layer(tmp_path):
    files = {"low/start.c": '#include "../high/high.h"'}
    assert run_check(tmp_path, files, ("low", "high", "low/start.c")) == (0, "")


def test_missing_layer_is_an_error(tmp_path):
    status, message = run_check(tmp_path, {}, ("low", "middle", "high"))
    assert status == 1 and "middle has no source" in message
