"""How many particles each emitter makes in a step, and where they start."""

from __future__ import annotations

import math

from serried.ecs.plugin import INDEX_MASK
from serried.kernels.kernel import kernel
from serried.kernels.linkage import inline
from serried.kernels.maths import cross, dot, normalize, rotate
from serried.kernels.primitives import cos, floor_to_int, scratch, sin, span_at, sqrt
from serried.kernels.records import KernelArguments, Record, span
from serried.kernels.scalars import f32, f64, i32, i64, u64
from serried.kernels.splitmix import Stream, scrambled
from serried.kernels.vectors import Quat, Vec2, Vec3, Vec4
from serried.render.particles.pools import Particle
from serried.render.particles.style import MAX_PARTICLES
from serried.render.scene.instances import packed_color
from serried.systems.collision.geometry.convex import each, is_finite, largest

_SPHERE, _BOX, _DISC = 1, 2, 3
_MULTIPLIER = u64(6364136223846793005)


class Launch(Record):
    """What a style says of births, and where its next ones go."""

    particles: i64  # The ring's address,
    capacity: i64
    first: i64  # and the number of the first to be born.
    oldest: i64  # That the ring will then hold.
    lifetime: Vec2
    speed: Vec2
    direction: Vec3
    spread: f32
    spread_cosine: f32
    extents: Vec3
    inherit: f32
    size_variation: f32
    shape: i32
    is_flat: i32


class EmitterMemory(Record):
    entity: i64
    turn: i64  # In which it last emitted.
    started: f64
    position: Vec3


class Births(KernelArguments):
    turn: i64
    seed: i64
    start: f64  # The clock before this step, in seconds and in ticks.
    dt: f64
    before: i64
    now: i64
    is_replaying: i64  # Whether this step has been taken before, and only new emitters count.
    memory = span(EmitterMemory)  # By entity index.
    totals = span(i64)  # By the number of a style, as are the next.
    launches = span(Launch)
    # By emitter. An array of length one stands for every row.
    entity = span(i64)
    style = span(i32)
    rate = span(f32)
    burst = span(i32)
    period = span(f32)
    color = span(Vec4)
    position = span(Vec3)
    rotation = span(Quat)
    scale = span(Vec3)
    # What `count_births` finds.
    bursts = span(i64)
    flows = span(i64)
    offsets = span(i64)  # Among those of its style.
    ends = span(i64)  # The running total of all styles.
    velocity = span(Vec3)


@kernel
def count_births(births: Births, begin: int, end: int) -> int:
    """Returns the first row that is unusable, or `end`.

    A rate needs no remainder kept, as it goes by the clock.
    """
    stop = births.start + births.dt
    for row in range(begin, end):
        entity, position, style = births.entity[row], births.position[row], births.style[row]
        rate, period, memory = (
            f64(births.rate[row]),
            f64(births.period[row]),
            births.memory[entity & INDEX_MASK],
        )
        if not (
            is_finite(position + births.scale[row]) and 0 <= style < len(births.totals) and 0.0 <= rate < 2e9
        ):
            return row
        is_new = memory.entity != entity or (memory.turn < births.turn - 1 and not births.is_replaying)
        if is_new:
            memory.entity, memory.started, memory.position = entity, births.start, position
        bursts, flow, age = i64(is_new), 0, births.start - memory.started
        if not births.is_replaying:
            phase = f64(scrambled(u64(entity)) >> u64(40)) / (1 << 24)
            flow = floor_to_int(rate * (stop - memory.started) + phase) - floor_to_int(rate * age + phase)
            if period > 1e-6 and not is_new:  # The allowance lets sixty steps of 1/60 make a whole second.
                bursts = min(
                    floor_to_int(age / period + 1e-6) - floor_to_int((age - births.dt) / period + 1e-6), 1000
                )
        births.bursts[row] = min(max(bursts * births.burst[row], 0), MAX_PARTICLES) * (style != 0)
        births.flows[row], births.offsets[row] = min(flow, MAX_PARTICLES) * (style != 0), births.totals[style]
        births.totals[style] += births.bursts[row] + births.flows[row]
        births.velocity[row] = (position - memory.position) / f32(max(births.dt, 1e-9))
        memory.turn, memory.position = births.turn, position
    return end


@inline
def _share(random: Stream) -> float:
    """From 0 to 1, by Knuth's linear congruence. It is a third of the cost of SplitMix, which seeds it."""
    random.state = random.state * _MULTIPLIER + u64(1)
    return f32(i64(random.state >> u64(40))) / (1 << 24)


@inline
def _between(random: Stream, ends: Vec2) -> float:
    return ends.x + (ends.y - ends.x) * _share(random)


@inline
def _within_a_circle(random: Stream) -> Vec2:
    point = Vec2(0.0, 0.0)
    while not 1e-6 < dot(point, point) <= 1.0:
        point = Vec2(_share(random), _share(random)) * 2.0 - 1.0
    return point


@inline
def _start(random: Stream, launch: Launch) -> Vec3:
    """Evenly within the shape."""
    ends, point = Vec2(-1.0, 1.0), Vec3(0.0, 0.0, 0.0)
    while launch.shape:
        point = Vec3(_between(random, ends), _between(random, ends), _between(random, ends))
        if launch.is_flat:
            point = Vec3(point.x, point.y, 0.0)
        elif launch.shape == _DISC:
            point = Vec3(point.x, 0.0, point.z)
        if launch.shape == _BOX or dot(point, point) <= 1.0:
            break
    return point * launch.extents


@inline
def _heading(random: Stream, launch: Launch, start: Vec3) -> Vec3:
    """Evenly within the cone."""
    axis, spread = launch.direction if dot(launch.direction, launch.direction) > 0.0 else start, launch.spread
    axis = Vec3(axis.x, axis.y, 0.0) if launch.is_flat else axis
    widest = launch.spread_cosine
    if dot(axis, axis) == 0.0:
        axis, spread, widest = Vec3(0.0, 1.0, 0.0), math.pi, -1.0
    axis = normalize(axis)
    if launch.is_flat:
        angle = _between(random, Vec2(-spread, spread))
        return axis * cos(angle) + Vec3(-axis.y, axis.x, 0.0) * sin(angle)
    along, around = _between(random, Vec2(widest, 1.0)), _within_a_circle(random)
    side = normalize(cross(axis, Vec3(1.0, 0.0, 0.0) if abs(axis.x) < 0.9 else Vec3(0.0, 1.0, 0.0)))
    aside = sqrt(max(1.0 - along * along, 0.0) / dot(around, around))
    return axis * along + (side * around.x + cross(axis, side) * around.y) * aside


@inline
def _row_of(births: Births, number: int) -> int:
    low, high = 0, len(births.ends) - 1
    while low < high:
        middle = (low + high) >> 1
        low, high = (low, middle) if births.ends[middle] > number else (middle + 1, high)
    return low


@kernel
def give_birth(births: Births, begin: int, end: int) -> None:
    """Those of a rate are spread over the step and along the emitter's way, so that they come in no
    clumps.
    """
    random = scratch(Stream, 1)[0]
    for row in range(_row_of(births, begin), _row_of(births, end - 1) + 1):
        launch, burst, flow = births.launches[each(births.style, row)], births.bursts[row], births.flows[row]
        ring, first = span_at(Particle, launch.particles, launch.capacity), launch.first + births.offsets[row]
        turn, scale = normalize(each(births.rotation, row)), each(births.scale, row)
        size, color = largest(abs(scale)), packed_color(each(births.color, row))
        carried, earlier = each(births.velocity, row), births.ends[row] - burst - flow
        # Those that later ones would overwrite are left out, since two threads might write them at once.
        kept = max(begin - earlier, launch.oldest - first, 0)
        for at in range(kept, min(end - earlier, burst + flow)):
            particle = ring[(first + at) & (launch.capacity - 1)]
            random.start(births.seed, first + at, births.now)
            early = 1.0 if at < burst else 1.0 - (f32(at - burst) + _share(random)) / f32(flow)
            start, behind = _start(random, launch), 0.0 if at < burst else early * f32(births.dt)
            particle.position = each(births.position, row) - carried * behind + rotate(turn, start * scale)
            heading = rotate(turn, _heading(random, launch, start))
            particle.velocity = heading * (_between(random, launch.speed) * size) + carried * launch.inherit
            born = births.now - i64(early * f32(births.now - births.before))
            particle.born = particle.launched = born & 0xFFFFFFFF
            particle.lifetime, particle.color = _between(random, launch.lifetime), color
            particle.scale = size * (1.0 - launch.size_variation * _share(random))
            particle.seed = i64(random.state >> u64(32))
