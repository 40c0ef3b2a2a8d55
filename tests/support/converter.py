"""Runs the converter, and the programs that read its output."""
import collections
import os
import re

from support.paths import KPROF2PERF
from support.perf import SCRIPT_OPTIONS, parse_folded, parse_script, strip_tip
from support.pprof import Pprof
from support.process import run_command


class ConverterRunner:
    """A directory of its own, which is also HOME, so that perf's cache starts empty."""

    def __init__(self, directory):
        self.directory, self.dump, self.out = directory, directory / "dump", directory / "out"
        self.environment = {**os.environ, "HOME": str(directory), "DEBUGINFOD_URLS": ""}
        self.options = ["-k"]

    def run_command(self, *command, stdin=b"", **options):
        """Returns the result, whatever the exit status. Its stdout is bytes."""
        return run_command(*command, status=None, text=False, input=stdin, cwd=self.directory,
                           env=self.environment, **options)

    def convert_dump(self, dump, *options, status=0):
        """Converts a session or bytes to self.out, and returns the messages."""
        self.options = options
        self.dump.write_bytes(dump if isinstance(dump, bytes) else dump.encode())
        done = self.run_command(KPROF2PERF, "-i", self.dump, "-o", self.out, *options)
        assert done.returncode == status, done.stderr
        return done.stderr

    def expect_failure(self, dump, *options):
        """Asserts exit status 1, an unchanged output and one error line, which it returns."""
        self.out.write_bytes(b"precious")
        message = self.convert_dump(dump, *options, status=1)
        assert message.count("\n") == 1 and self.out.read_bytes() == b"precious"
        assert not list(self.directory.glob(".kprof2perf*"))
        return message

    def run_perf(self, verb, *options, stdin=b"", quiet=True):
        done = self.run_command("perf", verb, "-i", "-" if stdin else self.out, *options,
                                stdin=stdin)
        warnings = re.sub(r"unwind: target platform=.* is not supported\n", "", done.stderr)
        if "-k" not in self.options:
            warnings = re.sub(r"No kallsyms or vmlinux with build-id .*\n", "", warnings)
        assert done.returncode == 0 and not (quiet and warnings), done.stderr
        return strip_tip(done.stdout.decode(errors="replace"))

    def read_samples(self, *options, with_missed_ticks=False, **how):
        return parse_script(self.run_perf("script", *SCRIPT_OPTIONS, *options, **how),
                            with_missed_ticks)

    def read_perf_stacks(self, *options, **how):
        return collections.Counter((sample.comm, *sample.stack)
                                   for sample in self.read_samples(*options, **how))

    def read_folded_stacks(self):
        """Returns the weights by (comm, innermost frame, ...)."""
        return collections.Counter({
            (comm, *reversed(frames)): weight for (comm, *frames), weight in
            parse_folded(self.out.read_text(errors="replace")).items()})

    def read_pprof(self):
        return Pprof(self.out.read_bytes())

    def convert_to_stacks(self, dump, *options, status=0):
        """Returns counts by (comm, frames...), on which perf, folded and pprof must agree."""
        self.convert_dump(dump, *options, "-f", "folded", status=status)
        folded = self.read_folded_stacks()
        self.convert_dump(dump, *options, "-f", "pprof", status=status)
        assert_equal_to_folded(self.read_pprof().count_stacks(), folded)
        self.messages = self.convert_dump(dump, *options, "--max-stack", "all", status=status)
        assert_equal_to_folded(found := self.read_perf_stacks(), folded)
        return found


def assert_equal_to_folded(stacks, folded):
    """Folded stacks cannot hold a semicolon, or a last word that is a number."""
    stacks = collections.Counter(
        tuple(re.sub(r" (?=[\d.]+$)", "_", name.replace(";", ":")) for name in stack)
        for stack in stacks.elements())
    assert stacks == folded, (stacks - folded, folded - stacks)
