"""Verifies tail-call frames in stripped x86-64 files, from their bytes and .eh_frame_hdr alone."""

import bisect
import functools
import re
import struct
from pathlib import Path

from support.process import get_output

# Each pattern is a whole instruction, and its group is the displacement.
CALL = rb"\xe8(.{4})"
NEAR_JUMP = rb"(?:\xe9|\x0f[\x80-\x8f])(.{4})"
SHORT_JUMP = rb"[\xeb\x70-\x7f](.)"


class MappedFile:
    """Addresses are file offsets. The text and .eh_frame_hdr have the same load bias."""

    def __init__(self, path):
        self.bytes = Path(path).read_bytes()
        header = int(re.search(r"GNU_EH_FRAME +(\w+)", get_output("readelf", "-lW", path))[1], 16)
        (count,) = struct.unpack_from("<I", self.bytes, header + 8)
        table = struct.unpack_from(f"<{2 * count}i", self.bytes, header + 12)
        self.starts = [0, *(header + start for start in table[::2]), len(self.bytes)]

    def find_function(self, address):
        return bisect.bisect(self.starts, address) - 1

    def find_targets(self, end, *patterns):
        """Returns the functions to which an instruction that ends at `end` may branch."""
        matches = (re.search(pattern + rb"\Z", self.bytes[end - 6:end], re.S)
                   for pattern in patterns)
        return {self.find_function(end + int.from_bytes(match[1], "little", signed=True))
                for match in matches if match}

    @functools.cache
    def list_parts(self, function):
        """A cold part has no name, so each target of a near jump counts as one."""
        return {function}.union(*(
            self.find_targets(end, NEAR_JUMP)
            for end in range(self.starts[function], self.starts[function + 1] + 1)))

    def verify_tail_calls(self, callee, frames, return_address):
        targets = self.find_targets(return_address, CALL)
        for frame in reversed(frames):
            function = self.find_function(frame)
            if function not in targets and not any(function in self.list_parts(target)
                                                   for target in targets):
                return False
            targets = self.find_targets(frame + 1, NEAR_JUMP, SHORT_JUMP) - {function}
        return bool(targets) and self.find_function(frames[0]) != self.find_function(callee)


def create_tail_call_verifier(maps):
    """`maps` is the text of /proc/PID/maps. The result takes run-time addresses."""
    mappings = [(int(start, 16), int(end, 16), int(offset, 16), path) for start, end, offset, path
                in re.findall(r"^(\w+)-(\w+) r-xp (\w+) \S+ \d+ +(/.*)", maps, re.M)]
    open_file = functools.cache(MappedFile)

    @functools.cache
    def verify_tail_calls(callee, frames, return_address):
        return any(
            open_file(path).verify_tail_calls(
                callee - start + offset, [frame - start + offset for frame in frames],
                return_address - start + offset)
            for start, end, offset, path in mappings
            if all(start <= address < end for address in (callee, *frames, return_address)))
    return verify_tail_calls
