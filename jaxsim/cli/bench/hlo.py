"""Reads the text of a program that XLA has compiled: its kernels, and the memory that they move."""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate
from math import prod
from typing import NamedTuple

from jaxsim.ops.stages import parse_stage

OTHER = "other"  # the stage of rewards, endings, and the copies that a loop makes
CONTAINERS = ("while", "conditional", "call")  # they only run the kernels inside them
BOOKKEEPING = (
    *("parameter", "constant", "tuple", "get-tuple-element", "bitcast"),
    *("opt-barrier", "add-dependency", "after-all"),
)
PARTIAL_READS = ("gather", "dynamic-slice", "slice")

_COMPUTATION = re.compile(r"^(ENTRY )?%([\w.\-]+) \(.*?\{\n(.*?)^\}", re.S | re.M)
_INSTRUCTION = re.compile(r"^\s+(?:ROOT )?%([\w.\-]+) = (\(.*?\)|\S+) ([\w\-]+)\((.*)$", re.M)
_ARRAY = re.compile(r"\b(?:pred|[a-z]+(\d+)\w*)\[([\d,]*)\]")
_NAME = re.compile(r"%([\w.\-]+)")


@dataclass(frozen=True)
class Instruction:
    """Holds one line of a compiled program."""

    name: str
    shape: str
    operation: str
    rest: str  # its operands, and then its attributes

    @cached_property
    def operands(self) -> list[str]:
        return _NAME.findall(self.rest.partition(")")[0])

    @cached_property
    def sizes(self) -> list[int]:
        """Returns the bytes of each of its results."""
        return [
            max(int(bits or 8) // 8, 1) * prod(int(side) for side in sides.split(",") if side)
            for bits, sides in _ARRAY.findall(self.shape)
        ]

    @property
    def bytes(self) -> int:
        return sum(self.sizes)

    @property
    def called(self) -> list[str]:
        """Returns the names of the computations that it holds."""
        return _NAME.findall(self.rest.partition(")")[2].partition("metadata=")[0])

    @property
    def body(self) -> str:
        """Returns the name of the computation that a loop repeats."""
        return re.findall(r"body=%([\w.\-]+)", self.rest)[0]

    @property
    def turns(self) -> int | None:
        """Returns the length of a loop, if the compiler knows it."""
        found = re.search(r'"known_trip_count":\{"n":"(\d+)"', self.rest)
        return int(found[1]) if found else None


class Cost(NamedTuple):
    """Counts what one instruction asks of the device, over all the times that it runs."""

    instruction: Instruction
    stage: str
    kernels: int = 0
    copies: int = 0
    host_decisions: int = 0
    bytes_read: int = 0
    bytes_written: int = 0
    scratch_bytes: int = 0  # of the intermediate arrays that are alive while it runs


class Program:
    """Parses the computations of a compiled program from its `as_text()`."""

    def __init__(self, text: str) -> None:
        self.computations: dict[str, dict[str, Instruction]] = {}
        for is_entry, name, body in _COMPUTATION.findall(text):
            self.computations[name] = {x[0]: Instruction(*x) for x in _INSTRUCTION.findall(body)}
            if is_entry:
                self.entry = name

    def find_stage(self, instruction: Instruction) -> str:
        """Returns an instruction's stage, or for a fused kernel, that of most of its parts."""
        inside = [] if instruction.operation in CONTAINERS else self._list_fused(instruction)
        text = "".join(x.rest for x in (instruction, *inside))
        votes = Counter(parse_stage(x) or OTHER for x in re.findall(r'op_name="([^"]*)"', text))
        return max(votes, key=votes.__getitem__, default=OTHER)

    def count_costs(self, computation: str, times: int = 1, held: int = 0) -> Iterator[Cost]:
        """Gives the cost of each kernel and host decision in a computation that runs `times` times.

        A loop of unknown length counts as one turn, and every branch of a conditional counts.
        `held` is the scratch memory that its callers hold meanwhile.
        """
        instructions = self.computations[computation]
        for one, own in zip(instructions.values(), _count_scratch(instructions), strict=True):
            if one.operation in BOOKKEEPING or one.operation.endswith("-done"):
                continue
            if one.operation not in CONTAINERS:
                read, written = self._count_bytes(one, instructions)
                copies = times * one.operation.startswith("copy")
                moved = (times * read, times * written)
                yield Cost(one, self.find_stage(one), times, copies, 0, *moved, held + own)
                continue
            if one.operation != "call" and one.turns is None:
                yield Cost(one, self.find_stage(one), host_decisions=times)
            # A GPU never runs the condition of a loop whose length it knows.
            for inner in one.called if one.turns is None else [one.body]:
                yield from self.count_costs(inner, times * (one.turns or 1), held + own)

    def _list_fused(self, kernel: Instruction) -> list[Instruction]:
        names = re.findall(r"calls=%([\w.\-]+)", kernel.rest)
        return [x for name in names for x in self.computations[name].values()]

    def _count_bytes(self, kernel: Instruction, around: dict[str, Instruction]) -> tuple[int, int]:
        """Returns the bytes that a kernel reads and writes, each once, whatever the caches hold.

        A table counts only for the entries that are gathered from it, up to its size, and an array
        that is updated in place only for the update.
        """
        if not (inside := self._list_fused(kernel)):
            return sum(around[x].bytes for x in set(kernel.operands)), kernel.bytes
        by_name, users = {x.name: x for x in inside}, {x.name: list[Instruction]() for x in inside}
        for one in inside:
            for operand in one.operands:
                users[operand].append(one)

        def read_from(array: Instruction) -> int:
            def read_by(user: Instruction) -> int:
                if user.operation == "bitcast":
                    return read_from(user)
                is_table = user.operands[0] == array.name
                if is_table and user.operation in PARTIAL_READS:
                    return user.bytes
                return 0 if is_table and user.operation == "dynamic-update-slice" else array.bytes

            return min(array.bytes, sum(map(read_by, users[array.name])))

        def written_to(array: Instruction) -> int:
            if array.operation in ("tuple", "bitcast"):
                return sum(written_to(by_name[x]) for x in array.operands)
            is_update = array.operation == "dynamic-update-slice"
            return by_name[array.operands[1]].bytes if is_update else array.bytes

        given = [x for x in inside if x.operation == "parameter"]
        return sum(map(read_from, given)), written_to(inside[-1])


def _count_scratch(instructions: dict[str, Instruction]) -> list[int]:
    """Gives the bytes of the intermediate arrays that are alive at each instruction, in order.

    An array lives from the kernel that writes it to the last that reads it. The computation's
    parameters and results are its caller's, and a loop works in place.
    """
    arrays: dict[str, list[tuple[int, int, int] | None]] = {}  # each: its kernel, number and bytes
    last_read: dict[tuple[int, int, int], int] = {}
    for now, one in enumerate(instructions.values()):
        given = [x for name in one.operands for x in arrays[name]]
        if one.operation == "get-tuple-element":
            arrays[one.name] = given[int(re.findall(r"index=(\d+)", one.rest)[0]) :][:1]
        elif one.operation in (*BOOKKEEPING, "while") or one.operation.endswith("-done"):
            arrays[one.name] = given or [None] * len(one.sizes)
        else:
            arrays[one.name] = [(now, n, size) for n, size in enumerate(one.sizes)]
        if one.operation not in BOOKKEEPING:
            last_read |= {x: now for x in (*given, *arrays[one.name]) if x}
    results, changes = set(arrays[one.name]), [0] * (len(instructions) + 1)
    for array in last_read.keys() - results:
        changes[array[0]] += array[2]
        changes[last_read[array] + 1] -= array[2]
    return list(accumulate(changes[:-1]))
