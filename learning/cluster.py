"""Rollouts and sweeps of parameters on Ray.

A rollout is a chain of Ray tasks, each of which builds the world, restores the last one's save, and steps on.
So when a worker dies, Ray runs that one leg again, and the result has the same bits.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from serried.ecs import World, checks
from serried.ecs.errors import InvalidState, InvalidType, InvalidValue
from serried.ecs.extras import require

__all__ = ["Outcome", "rollouts", "sweep"]

_MOST_ROLLOUTS = 1_000_000
_LEGS_PER_CORE = 4  # Handed to Ray at a time, which bounds the saves that its store holds.


@dataclass(frozen=True)
class Outcome:
    """How one rollout ended."""

    parameters: dict[str, Any]
    result: Any  # What `measure` returned.
    state_hash: str
    records: list[Any] = field(repr=False)  # What `record` returned, by step.
    snapshot: bytes | None = field(repr=False)  # With `keep_snapshots`, for `world.restore`.


class _RolloutPlan(NamedTuple):
    build: Callable[..., World]
    measure: Callable[[World], Any] | None
    record: Callable[[World], Any] | None
    dt: float
    threads: int


def _run_leg(
    plan: _RolloutPlan, parameters: dict[str, Any], start: bytes | None, steps: int, is_last: bool
) -> tuple[bytes, tuple[list[Any], Any, str]]:
    world = checks.instance("what `build` returns", plan.build(**parameters), World)
    world.thread_pool.threads = plan.threads
    if start is not None:
        world.restore(start)
    records = []
    for _ in range(steps):
        world.step(plan.dt)
        if plan.record:
            records.append(plan.record(world))
    # A save and not a snapshot, which may refer to objects in this process.
    end, digest = world.to_bytes(), world.state_hash() if is_last else ""
    return end, (records, plan.measure(world) if is_last and plan.measure else None, digest)


def rollouts(
    build: Callable[..., World],
    parameters: Iterable[Mapping[str, Any]],
    *,
    steps: int,
    dt: float = 1 / 60,
    measure: Callable[[World], Any] | None = None,
    record: Callable[[World], Any] | None = None,
    snapshot_every: int = 1000,
    keep_snapshots: bool = False,
    retries: int = 3,
    threads: int = 1,
) -> list[Outcome]:
    """Step the world that `build(**each)` returns, for each set of parameters. The outcomes keep their order.

    A leg of `snapshot_every` steps is tried again up to `retries` times if its worker dies. An exception from
    the user's code is not retried: it cancels the rest, and is raised here.
    """
    for name, function in ("build", build), ("measure", measure), ("record", record):
        if not callable(function) and (function is not None or name == "build"):
            raise InvalidType(f"`{name}` must be a function, not {function!r:.80}")
    sets = _parameter_sets(parameters)
    steps = checks.whole_number("`steps`", steps, 0, 1 << 60)
    stride = checks.whole_number("`snapshot_every`", snapshot_every, 1, 1 << 60)
    threads = checks.whole_number("`threads`", threads, 1, 256)
    retries = checks.whole_number("`retries`", retries, 0, 1000)
    plan = _RolloutPlan(build, measure, record, checks.number("`dt`", dt, 0), threads)
    require("ray", extra="ray")
    import ray  # Not at the top, so that the manual builds on a Python for which Ray has no release.

    # Left to itself, Ray would start an instance that listens on the network.
    if not ray.is_initialized():
        raise InvalidState("call ray.init() first, to join a cluster or to start a local instance")
    run_leg: Any = ray.remote(num_cpus=threads, num_returns=2, max_retries=retries)(_run_leg)
    shared_plan, waiting = ray.put(plan), iter(range(len(sets)))
    running: dict[Any, tuple[int, int, Any]] = {}  # By a leg's report: its rollout, last step and save.
    records: dict[int, list[Any]] = {}
    outcomes: dict[int, Outcome] = {}

    def submit(index: int, done: int, start: Any) -> None:
        stop = min(done + stride, steps)
        end, report = run_leg.remote(shared_plan, sets[index], start, stop - done, stop == steps)
        running[report] = index, stop, end

    try:
        while len(outcomes) < len(sets):
            room = _LEGS_PER_CORE * max(int(ray.cluster_resources().get("CPU", 0)), 1) - len(running)
            for index in itertools.islice(waiting, max(room, 0)):
                submit(index, 0, None)
            (report,), _ = ray.wait(list(running))
            index, done, end = running.pop(report)
            more, result, digest = _fetched(report, sets[index], done)
            records.setdefault(index, []).extend(more)
            if done < steps:
                submit(index, done, end)
            else:
                snapshot = ray.get(end) if keep_snapshots else None
                outcomes[index] = Outcome(sets[index], result, digest, records.pop(index), snapshot)
    finally:
        for report in running:
            ray.cancel(report)
    return [outcomes[index] for index in range(len(sets))]


def sweep(build: Callable[..., World], grid: Mapping[str, Iterable[Any]], **options: Any) -> list[Outcome]:
    """`rollouts` for every combination of the grid's values, with its last name varying fastest."""
    if not isinstance(grid, Mapping):
        raise InvalidType(f"a sweep's grid maps each parameter to its values, not {grid!r:.80}")
    for name, values in grid.items():
        if isinstance(values, str) or not isinstance(values, Iterable):
            raise InvalidType(f"the sweep's {name!r} must be a list of values, not {values!r:.80}")
    combinations = itertools.product(*(itertools.islice(each, _MOST_ROLLOUTS + 1) for each in grid.values()))
    return rollouts(build, (dict(zip(grid, each, strict=True)) for each in combinations), **options)


def _parameter_sets(parameters: Any) -> list[dict[str, Any]]:
    sets: list[Any] = (
        list(itertools.islice(parameters, _MOST_ROLLOUTS + 1)) if isinstance(parameters, Iterable) else [None]
    )
    if not all(isinstance(each, Mapping) for each in sets):
        raise InvalidType("`parameters` must be a list with a dict of keyword arguments for each rollout")
    if len(sets) > _MOST_ROLLOUTS:
        raise InvalidValue(f"one call runs at most {_MOST_ROLLOUTS:,} rollouts; put many Worlds in each")
    return [dict(each) for each in sets]


def _fetched(report: Any, parameters: dict[str, Any], stop: int) -> Any:
    import ray

    where = f"the rollout with {parameters!r:.200}, in the leg that ends at step {stop}"
    try:
        return ray.get(report)
    except ray.exceptions.WorkerCrashedError as error:
        raise InvalidState(f"{where}: its worker died on every try") from error
    except ray.exceptions.RayError as error:
        error.add_note(f"in {where}")
        raise
