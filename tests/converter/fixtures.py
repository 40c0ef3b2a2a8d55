"""The files and dumps that most tests share."""
import collections
import hashlib
import random

from support.binaries import AKAROS_BASE, CAT, KERNEL, SORT, build_elf
from support.encoder import Akaros, Session, in_kernel_mode, in_user_mode


def build_elf_with_fixed_id(path, *arguments, **options):
    """The default build id depends on the directory; a fixed one makes dumps reproducible."""
    build_id = hashlib.sha1(path.name.encode()).hexdigest()
    return build_elf(path, *arguments, f"-Wl,--build-id=0x{build_id}", **options)


class SampleBinaries:
    """A kernel, a root with three programs, and dumps of them with known stacks."""

    def __init__(self, directory):
        self.root = directory / "root"
        self.kernel = build_elf_with_fixed_id(
            directory / "kernel.elf", KERNEL, "-mcmodel=kernel", base=AKAROS_BASE + 0x100000)
        self.cat = build_elf_with_fixed_id(self.root / "bin/cat", CAT)
        self.sort = build_elf_with_fixed_id(self.root / "bin/sort", SORT)
        self.pie = build_elf_with_fixed_id(self.root / "bin/pie", SORT, "-shared", "-fpic")
        self.options = "-k", self.kernel, "--root", self.root

    def create_session(self, **options):
        session = Session(self.kernel, **options)
        session.exec_program(10, "/bin/cat", self.cat)
        session.exec_program(11, "/bin/sort", self.sort)
        return session

    def generate_stacks(self, count, seed):
        """Returns (comm, pid, program, kernel names, user names)."""
        rng = random.Random(seed)
        for _ in range(count):
            comm, pid, elf = rng.choice([("cat", 10, self.cat), ("sort", 11, self.sort)])
            inner = rng.choices(list(self.kernel.symbols), k=rng.choice([0, 0, 1, 3]))
            yield comm, pid, elf, inner, rng.choices(list(elf.symbols), k=rng.randint(1, 5))

    def create_busy_session(self, count=600, seed=1, **options):
        """Returns a session on four CPUs. It and each block have `reference`, their stack
        counts."""
        session = self.create_session(**{"block_size": 400, **options})
        session.reference = collections.Counter()
        for index, (comm, pid, elf, inner, outer) in enumerate(self.generate_stacks(count, seed)):
            segments = [in_kernel_mode(*self.kernel.get_pcs(*inner))] * bool(inner)
            block = session.add_sample(*segments, in_user_mode(*elf.get_pcs(*outer)), pid=pid,
                                       cpu=index % 7 % 4)
            for owner in session, block:
                vars(owner).setdefault("reference",
                                       collections.Counter())[(comm, *inner, *outer)] += 1
        return session

    def create_akaros_records(self, layout, count=300, seed=1):
        """Returns records, each with its stack or None."""
        dump, records = Akaros(layout), []
        for pid, path, elf in (10, "/bin/cat", self.cat), (11, "/bin/sort", self.sort):
            records += [(dump.encode_mapping(pid, path, *elf.text), None),
                        (dump.encode_process(pid, path), None)]
        for index, (comm, pid, elf, inner, outer) in enumerate(self.generate_stacks(count, seed)):
            if inner:
                owner = pid if layout == "C" and index % 2 else None
                records.append(
                    (dump.encode_stack(self.kernel.get_pcs(*inner), owner,
                                       cpu=index % 3), (comm if owner else "kernel", *inner)))
            else:
                records.append(
                    (dump.encode_stack(elf.get_pcs(*outer), pid, in_user=True), (comm, *outer)))
        return records
