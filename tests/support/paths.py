"""The checkout, and the build outputs that the tests and benchmarks use."""
import os
from pathlib import Path

TOP = Path(__file__).resolve().parents[2]
OBJ = TOP / (os.environ.get("OBJ") or "obj")
DEPS = TOP / (os.environ.get("KPROF_DEPS") or "obj/deps")
HOST_OBJ = OBJ / "host"
KPROF2PERF = HOST_OBJ / "kprof2perf"
AMALGAMATION = OBJ / "amalgamation"
PARTS = TOP / "ports/parts"
REFERENCE_OS = TOP / "examples/reference-os"
