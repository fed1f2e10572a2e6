from typing import NamedTuple

import numpy as np

from serried.kernels.kernel import kernel
from serried.kernels.linkage import inline
from serried.kernels.primitives import invoke, record_at, scratch, walking
from serried.kernels.records import KernelArguments, Record, fixed, span
from serried.kernels.scalars import f32, i64
from serried.kernels.vectors import Vec3


class Numbers(KernelArguments):
    entry: i64
    twin: i64
    values = span(i64)


class Note(Record):
    first: f32
    corners = fixed(Vec3, 2)
    values = span(i64)


class Item(NamedTuple):
    value: int
    place: Vec3


class Above(Record):
    at: i64

    @inline
    def start(self, numbers, least):
        self.at = 0

    @inline
    def advance(self, numbers, least):
        while self.at < len(numbers.values):
            self.at += 1
            if numbers.values[self.at - 1] > least:
                return True, Item(numbers.values[self.at - 1], Vec3(self.at, 0.0, 0.0))
        return False, Item(0, Vec3(0.0, 0.0, 0.0))


@kernel
def callee(note: Note, numbers: Numbers, begin: int, end: int) -> int:
    return i64(note.corners[1].y) + note.values[begin] + numbers.values[end]


def test_a_kernel_calls_another_by_its_address():
    @kernel
    def caller(numbers: Numbers, begin: int, end: int) -> int:
        note = scratch(Note, 1)[0]
        note.corners[1], note.values = Vec3(0.0, 500.0, 0.0), record_at(Numbers, numbers.twin).values
        return invoke(numbers.entry, note, numbers, 1, 0) + invoke(numbers.entry, note, numbers.twin, 0, 0)

    twin = Numbers(values=np.array([10, 20]))
    numbers = Numbers(values=np.array([1, 2]), entry=callee.link(), twin=twin.address)
    assert caller(numbers, end=0) == 521 + 520


def test_nested_loops_have_a_state_each():
    @kernel
    def pairs(numbers: Numbers, begin: int, end: int) -> int:
        total = 0
        for outer in walking(Above, numbers, end):
            for inner in walking(Above, numbers, outer.value):
                total += outer.value * i64(inner.place.x)
        return total

    values = [3, 1, 4, 1, 5, 9, 2]
    expected = sum(a * (at + 1) for a in values if a > 1 for at, b in enumerate(values) if b > a)
    assert pairs(Numbers(values=np.array(values)), end=1) == expected
