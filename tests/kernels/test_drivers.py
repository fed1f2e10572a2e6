"""Kernels that call kernels, share work out and grow their own arrays."""

import numpy as np
import pytest

from serried.kernels.kernel import driver, kernel
from serried.kernels.linkage import host_function
from serried.kernels.primitives import address_in, extend, invoke, reserve, run, span_at
from serried.kernels.records import Workspace, pointer, span
from serried.kernels.scalars import f32, i64
from serried.kernels.thread_pool import JobBoard, ThreadPool


class Squares(Workspace):
    count: i64
    values = span(i64)
    halves = span(f32)


class Job(Workspace):
    pool = pointer(JobBoard)
    squares = pointer(Squares)


@kernel
def square(squares: Squares, begin: int, end: int) -> int:
    for at in range(begin, end):
        squares.values[at], squares.halves[at] = at * at, 0.5 * f32(at)
    return end - begin


@kernel
def last(squares: Squares, begin: int, end: int) -> int:
    return span_at(i64, address_in(squares.values, squares.count - 1), 1)[0]


@kernel
def never_called(squares: Squares, begin: int, end: int) -> int:
    return 0


@host_function
def refuse(squares: Squares, begin: int, end: int) -> None:
    raise OverflowError(f"{end} is too many")


ENDINGS = last, never_called


@driver
def add_squares(job: Job, begin: int, end: int) -> int:
    squares = job.squares
    if end > 10_000:
        refuse(squares, end=end)
    reserve(squares, end, "halves")
    extend(squares, end, "values")
    squares.count += run(job.pool, square, squares, begin=squares.count, end=end, grain=7)
    return invoke(ENDINGS[begin], squares, 0, 0)


@pytest.mark.parametrize("threads", [1, 3])
def test_a_driver_grows_arrays_and_shares_work_out(threads):
    job = Job(pool=ThreadPool(threads).pool, squares=Squares())
    for count in 3, 50, 51, 4000:
        assert add_squares(job, end=count) == (count - 1) ** 2 and job.squares.count == count
        assert np.array_equal(job.squares.values[:count], np.arange(count) ** 2)
    assert never_called._entry is None


def test_an_error_in_python_comes_out_through_the_driver():
    job = Job(pool=ThreadPool(1).pool, squares=Squares())
    with pytest.raises(OverflowError, match="20000 is too many"):
        add_squares(job, end=20_000)
    assert job.squares.count == 0


def test_a_copy_of_a_workspace_goes_its_own_way():
    job = Job(pool=ThreadPool(1).pool, squares=Squares())
    add_squares(job, end=5)
    twin = job.copy()
    job.squares.values[2] = -1
    assert add_squares(twin, end=9) == 64
    assert (job.squares.count, twin.squares.count, twin.squares.values[2]) == (5, 9, 4)
