"""Writes dumps from docs/format.md alone. It shares no code with the profiler or the converter."""
import base64
import collections
import struct
from dataclasses import dataclass, field

OTHER, X86_64, AARCH64, I386, ARM, RISCV32, RISCV64 = range(7)
USER, MORE, CUT, BROKEN, LINK, WINDOW, FP_COPY, AT_CALL = (1 << bit for bit in range(8))
TIMER, OFFCPU, MANUAL, COUNTER = range(4)
KERNEL_PID = 0xFFFFFFFF
METADATA = 0xFFFF
HEADER_SIZE = 44
NO_CHAIN, SPARSE_STACKS, CORTEX_M = 4, 8, 16
OWN = FP_COPY
END, FORGET, ERASE, CODE, POINTER = range(5)


def compute_crc_entry(value):
    for _ in range(8):
        value = value >> 1 ^ (0x82F63B78 if value & 1 else 0)
    return value


_CRC_TABLE = [compute_crc_entry(byte) for byte in range(256)]


def compute_crc32c(data):
    crc = 0xFFFFFFFF
    for byte in data:
        crc = crc >> 8 ^ _CRC_TABLE[crc & 0xFF ^ byte]
    return crc ^ 0xFFFFFFFF


def encode_varint(value):
    out = bytearray()
    while value >= 0x80:
        out.append(value & 0x7F | 0x80)
        value >>= 7
    return bytes(out + bytes([value]))


def encode_zigzag(value):
    return 2 * value if value >= 0 else -2 * value - 1


def encode_record(kind, *fields):
    """A metadata record. Integers become varints; text and bytes become strings."""
    body = b""
    for value in fields:
        value = value.encode() if isinstance(value, str) else value
        body += encode_varint(value) if isinstance(value, int) else encode_varint(
            len(value)) + value
    return bytes([kind]) + encode_varint(len(body)) + body


def update_checksum(block):
    return block[:4] + struct.pack("<I", compute_crc32c(block[8:])) + block[8:]


@dataclass
class Segment:
    """The stack of one context: the pc, then return addresses."""
    frames: list
    flags: int = 0
    link: int = None
    gap: int = 255
    window: dict = None
    copies: int = 0


@dataclass
class SparseStack:
    """A sparse stack. `words` has the kept ones of [sp, end), by address."""
    pc: int
    sp: int
    end: int
    words: dict
    fp: int = 0
    link: int = 0
    flags: int = 0


def in_kernel_mode(*frames, flags=0):
    return Segment(list(frames), flags)


def in_user_mode(*frames, flags=0):
    return Segment(list(frames), flags | USER)


@dataclass
class Block:
    session: "Session"
    cpu: int = METADATA
    sequence: int = 0
    first: int = 0
    base: int = 0
    body: bytes = b""
    count: int = 0
    version: int = 1
    state: dict = field(default_factory=dict)

    def encode(self, skip=0, sealed=True, version=None):
        owner, version = self.session, version or self.version
        rest = struct.pack("<BBHIIHHQQHBB", version, sealed, self.cpu, owner.id, self.sequence,
                           HEADER_SIZE + len(self.body), self.count, self.base, self.first, skip,
                           owner.arch, owner.word) + self.body
        check = compute_crc32c(rest) if sealed else owner.id ^ self.sequence ^ 0x6E65706F
        return b"\x89KPB" + struct.pack("<I", check) + rest

    def _encode_delta(self, key, value):
        modulus = 1 << 8 * self.session.word
        distance = (value - self.state.get(key, 0) + modulus // 2) % modulus - modulus // 2
        self.state[key] = value
        return encode_varint(encode_zigzag(distance))

    def _encode_value(self, value):
        slot = value % 127
        if self.state.get(slot, 0) == value:
            return bytes([slot])
        self.state[slot] = value
        return bytes([slot | 0x80]) + self._encode_delta("literal", value)

    def _encode_steps(self, sparse_stack):
        """A chunk with several words to erase is encoded as FORGET instead."""
        word, location, out = self.session.word, sparse_stack.sp, b""
        memory = self.state.setdefault(("memory", sparse_stack.flags & USER), {})

        def encode_step(address, kind):
            nonlocal location
            distance, location = (address - location) // word, address + word * (kind >= ERASE)
            return encode_varint(distance << 3 | kind)

        held = {at for at in memory if sparse_stack.sp <= at < sparse_stack.end}
        stale = collections.Counter(at // (32 * word) for at in held - {*sparse_stack.words})
        for address in sorted(held | {*sparse_stack.words}):
            line, value = address // (32 * word), sparse_stack.words.get(address)
            if stale.pop(line, 0) > 1:
                out += encode_step(address, FORGET)
                for at in [at for at in memory if at // (32 * word) == line]:
                    del memory[at]
            if memory.get(address) == value:
                continue
            if value is None:
                out += encode_step(address, ERASE)
                del memory[address]
                continue
            memory[address] = value
            if address < value <= sparse_stack.end and not value % word:
                out += encode_step(address, POINTER) + encode_varint((value - address) // word)
            else:
                out += encode_step(address, CODE) + self._encode_value(value)
        return out + encode_step(sparse_stack.end, END)

    def _encode_sparse_stack(self, sparse_stack, more):
        mode, self.version = sparse_stack.flags & USER, 2
        fp = sparse_stack.fp and 1 + (sparse_stack.fp - sparse_stack.sp) // self.session.word
        head = (bytes([sparse_stack.flags | LINK | WINDOW | MORE * more]) + self._encode_delta(
            ("pc", mode), sparse_stack.pc) + self._encode_delta(
                ("sp", mode), sparse_stack.sp) + encode_varint(fp))
        if self.session.arch not in (X86_64, I386):
            head += self._encode_value(sparse_stack.link)
        return head + self._encode_steps(sparse_stack)

    def _encode_segment(self, segment, more):
        if isinstance(segment, SparseStack):
            return self._encode_sparse_stack(segment, more)
        flags, head, values = segment.flags | MORE * more, b"", segment.frames[1:]
        mode = flags & USER
        if segment.link is not None:
            flags, head, values = flags | LINK, bytes([segment.gap]), [segment.link] + values
        if segment.window is not None:
            flags, head = flags | WINDOW, bytes([sum(1 << word for word in segment.window)])
            values = [segment.window[word] for word in sorted(segment.window)] + values
        if segment.copies:
            flags, head = flags | FP_COPY, head + bytes([segment.copies])
        head += self._encode_delta(("pc", mode), segment.frames[0])
        codes, deltas = [], b""
        for value in values:
            slot = value % 127
            codes.append(slot)
            if self.state.get(slot, 0) != value:
                self.state[slot] = value
                codes[-1] |= 0x80
                deltas += self._encode_delta("literal", value)
        before, shared = self.state.get(("codes", mode), []), 0
        while shared < min(len(before), len(codes)) and before[-1 - shared] == codes[-1 - shared]:
            shared += 1
        self.state["codes", mode] = [code & 0x7F for code in codes]
        fresh = codes[:len(codes) - shared]
        return bytes([flags]) + head + encode_varint(
            len(fresh)) + encode_varint(shared) + bytes(fresh) + deltas

    def add_sample(self, segments, time, event, period, task):
        """Returns false if the sample does not fit, and the block then takes no more."""
        out = encode_varint((time - self.state.get("time", self.base)) % (1 << 64))
        if period != self.state.get("period", 0):
            event, out = event | 0x20, out + encode_varint(period)
        if task != self.state.get("task", (0, 0)):
            event, out = event | 0x40, out + encode_varint(task[0]) + encode_varint(task[1])
        self.state.update(time=time, period=period, task=task)
        for index, segment in enumerate(segments):
            out += self._encode_segment(segment, index + 1 < len(segments))
        if HEADER_SIZE + len(self.body) + 1 + len(out) > self.session.block_size:
            return False
        self.body += bytes([event]) + out
        self.count += 1
        return True


class Session:
    """Collects sideband records and samples. Each call without a `time` advances the clock."""

    def __init__(self, elf=None, *, number=1, arch=None, word=None, offset=0, rate=10**9, flags=0,
                 name="", start=10**6, block_size=4096, frame=(6, 0, 1), build_id=None):
        self.id = 0x1234567 * number & 0xFFFFFFFF
        self.arch = arch if arch is not None else elf.arch if elf else X86_64
        self.word = word or (elf.word if elf else 8)
        self.time, self.block_size = start, block_size
        anchor = elf.symbols["kprof_init"][0] + offset if elf else 0
        build_id = build_id if build_id is not None else elf.build_id if elf else b""
        self.description = encode_record(0x80, number, 4, rate, start, flags, 128, anchor, 0,
                                         0, frame[0], encode_zigzag(frame[1]),
                                         encode_zigzag(frame[2]), build_id, name)
        self.events, self.names, self.sample_blocks, self.open = {}, [], [], {}
        self.losses, self.missed, self.silent_cpus = {}, 0, []
        self.add_event(TIMER, "cpu-clock", period=10**6)

    def advance_clock(self, time=None):
        self.time = self.time + 1000 if time is None else time
        return self.time

    def add_event(self, number, name, period=1, frequency=0, kind=1, config=0, throttled=0,
                  flags=0):
        self.events[number] = encode_record(
            0x81, number, flags, period, frequency, kind, config, throttled, name)

    def _add_sideband(self, kind, time, *fields):
        self.names.append(
            encode_record(kind,
                          len(self.names) + 1, self.advance_clock(time), *fields))

    def add_task(self, pid, name, tid=None, flags=0, time=None, parent=0):
        self._add_sideband(0x82, time, pid, pid if tid is None else tid, flags, name,
                           *[parent] * bool(parent))

    def rename_task(self, pid, name):
        self._add_sideband(0x88, None, pid, pid, name)

    def add_mapping(self, pid, start, size, offset=0, build_id=b"", path="", time=None):
        self._add_sideband(0x83, time, pid, start, size, offset, build_id, path)

    def add_exit(self, pid, tid=None):
        self._add_sideband(0x84, None, pid, pid if tid is None else tid)

    def map_elf(self, pid, path, elf, base=0, build_id=None):
        address, size, offset = elf.text
        self.add_mapping(pid, base + address, size, offset,
                         elf.build_id if build_id is None else build_id, path)

    def exec_program(self, pid, path, elf, base=0, build_id=None):
        self.add_task(pid, path)
        self.map_elf(pid, path, elf, base, build_id)

    def add_sample(self, *segments, pid=0, tid=None, cpu=0, event=TIMER, period=10**6, time=None):
        """Returns the block that stores the sample."""
        arguments = segments, self.advance_clock(time), event, period, (
            pid, pid if tid is None else tid)
        block = self.open.get(cpu)
        if not block or not block.add_sample(*arguments):
            block = self.open[cpu] = Block(self, cpu, block.sequence + 1 if block else 0,
                                           block.first + block.count if block else 0, self.time)
            assert block.add_sample(*arguments)
            self.sample_blocks.append(block)
        return block

    def encode_metadata(self, *records):
        blocks = [Block(self)]
        for each in records:
            if HEADER_SIZE + len(blocks[-1].body) + len(each) > 4096:
                blocks.append(Block(self))
            blocks[-1].body += each
        return b"".join(block.encode() for block in blocks)

    def encode_head(self):
        return self.encode_metadata(self.description, *self.events.values(), *self.names)

    def encode_tail(self, running=False, names_lost=0, omitted=0):
        counts = []
        for cpu in sorted({*self.open, *self.losses, *self.silent_cpus}):
            kept = self.open[cpu].first + self.open[cpu].count if cpu in self.open else 0
            lost = self.losses.get(cpu, (0, 0, 0, 0))
            counts.append(
                encode_record(0x85, cpu, self.time, 1, kept + sum(lost), kept, *lost, self.missed,
                              0))
        return self.encode_head() + self.encode_metadata(
            *counts, encode_record(0x87, omitted),
            encode_record(0x86, self.time, int(running), names_lost))

    def encode(self, **end):
        blocks = b"".join(block.encode() for block in self.sample_blocks)
        return self.encode_head() + blocks + self.encode_tail(**end)


def encode_console_lines(dump):
    def format_line(text):
        return f"{text}:{compute_crc32c(text.encode()):08x}"

    body = [format_line(f"kp:{at:08x}:{base64.b64encode(dump[at:at + 42]).decode()}")
            for at in range(0, len(dump), 42)]
    return [format_line(f"kp:begin:{len(dump):08x}"), *body, format_line(f"kp:end:{len(dump):08x}")]


class Akaros:
    """Each method returns one record of an Akaros dump, in layout A, B or C."""

    def __init__(self, layout):
        self.layout, self.time = layout, 10**9

    def _encode_record(self, kind, before, layout, *fields, after=b""):
        self.time += 1013
        payload = before + struct.pack("<Q" + layout, self.time, *fields) + after
        return encode_varint(kind) + encode_varint(len(payload)) + payload

    def encode_stack(self, frames, pid=None, in_user=False, cpu=0, info=0x10000000000003E8):
        pids = [KERNEL_PID if pid is None else pid] if in_user or self.layout == "C" else []
        return self._encode_record(2 if in_user else 1,
                                   struct.pack("<Q", info) * (self.layout != "A"),
                                   f"{len(pids)}IHH{len(frames)}Q", *pids, cpu, len(frames),
                                   *frames)

    def encode_mapping(self, pid, path, start, size, offset):
        return self._encode_record(3, b"", "QQQI", start, size, offset, pid,
                                   after=path.encode() + b"\0")

    def encode_process(self, pid, path):
        return self._encode_record(4, b"", "I", pid, after=path.encode() + b"\0")
