"""The particles of each style, in a ring from the oldest to the newest.

Under gravity and drag a path has a closed form. So a particle is written when it is born and when it
bounces, and the vertex shader works out the rest: a step costs what is born in it, and not what is alive.
"""

from __future__ import annotations

import math

import numpy as np

from serried.kernels.kernel import kernel
from serried.kernels.linkage import inline
from serried.kernels.maths import dot
from serried.kernels.records import Array, KernelArguments, Record, allocate, span
from serried.kernels.scalars import f32, i64, u32
from serried.kernels.vectors import Vec3
from serried.render.particles.style import MAX_PARTICLES, ParticleStyle

TICKS = 65536  # In a second. Times wrap around at 2^32 of them, so only their differences mean anything.
_CLEARANCE = 2e-3


class Particle(Record):
    """As in particles.wgsl."""

    position: Vec3  # When it was launched, which is at its birth or its last bounce.
    launched: u32
    velocity: Vec3
    born: u32
    lifetime: f32
    scale: f32
    seed: u32
    color: u32


class Ring(KernelArguments):
    particles = span(Particle)  # A power of two of them.
    gravity: Vec3
    drag: f32
    bounce: f32
    friction: f32
    before: i64  # The ticks at the start and at the end of this step.
    now: i64
    # For the rays of those that are alive: which they are, and where each goes from and by how much.
    slots = span(i64)
    starts = span(Vec3)
    moves = span(Vec3)
    distances = span(f32)
    points = span(Vec3)
    normals = span(Vec3)


@inline
def seconds_since(now: int, then: int) -> float:
    return f32(((now - i64(then) + (1 << 31)) & 0xFFFFFFFF) - (1 << 31)) / TICKS


@inline
def _flight(ring: Ring, particle: Particle, now: int) -> tuple[Vec3, Vec3]:
    """Its position and velocity, as `position_at` in particles.wgsl."""
    t = max(seconds_since(now, particle.launched), 0.0)
    x = ring.drag * t
    coasted, fallen = t * (1.0 - x * (0.5 - x / 6.0)), t * t * (0.5 - x * (1.0 - x / 4.0) / 6.0)
    if x > 0.05:
        coasted = (1.0 - f32(math.exp(-x))) / ring.drag
        fallen = (t - coasted) / ring.drag
    velocity = particle.velocity * (1.0 - ring.drag * coasted) + ring.gravity * coasted
    return particle.position + particle.velocity * coasted + ring.gravity * fallen, velocity


@kernel
def _first_alive(ring: Ring, begin: int, end: int) -> int:
    """At the start of the step, since frames are still drawn from there."""
    for at in range(begin, end):
        particle = ring.particles[at & (len(ring.particles) - 1)]
        if seconds_since(ring.before, particle.born) < particle.lifetime:
            return at
    return end


@kernel
def _list_moves(ring: Ring, begin: int, end: int) -> int:
    count = 0
    for at in range(begin, end):
        slot = at & (len(ring.particles) - 1)
        particle = ring.particles[slot]
        if seconds_since(ring.now, particle.born) < particle.lifetime:
            start = _flight(ring, particle, ring.before)[0]
            ring.slots[count], ring.starts[count] = slot, start
            ring.moves[count] = _flight(ring, particle, ring.now)[0] - start
            count += 1
    return count


@kernel
def _rebound(ring: Ring, begin: int, end: int) -> int:
    """One that starts inside a shape, as in its emitter's own, leaves it freely."""
    count = 0
    for at in range(begin, end):
        if 0.0 < ring.distances[at] < 3e38:
            particle, normal = ring.particles[ring.slots[at]], ring.normals[at]
            velocity = _flight(ring, particle, ring.now)[1]
            into = normal * dot(velocity, normal)
            particle.velocity = (velocity - into) * (1.0 - ring.friction) + normal * abs(
                dot(into, normal)
            ) * ring.bounce
            particle.position, particle.launched = (
                ring.points[at] + normal * _CLEARANCE,
                ring.now & 0xFFFFFFFF,
            )
            count += 1
    return count


class Pool:
    """`head` and `tail` count all the particles that it has ever had."""

    def __init__(self, style: ParticleStyle) -> None:
        self.style, self.ring, self.head, self.tail = style, Ring(particles=allocate(Particle, 64)), 0, 0
        self.rewrites = 0  # It rises when particles that may have been drawn are written again.
        self.position = np.zeros(3, np.float32)  # Of the latest birth, for its turn among blended things.

    def make_room(self, count: int) -> int:
        """Returns the number of the first."""
        old, wanted = self.ring.particles, min(self.tail - self.head + count, MAX_PARTICLES)
        if wanted > len(old):
            numbers, self.ring.particles = (
                np.arange(self.head, self.tail),
                allocate(Particle, 1 << (wanted - 1).bit_length()),
            )
            self.ring.particles[numbers & (len(self.ring.particles) - 1)] = old[numbers & (len(old) - 1)]
            self.rewrites += 1
        self.tail += count
        self.head = max(self.head, self.tail - MAX_PARTICLES)
        return self.tail - count

    def advance(self, before: int, now: int) -> None:
        self.ring.update(before=before, now=now)
        self.head = _first_alive(self.ring, begin=self.head, end=self.tail)

    def moves(self) -> tuple[Array, Array]:
        """For each that is alive: where it was at the start of the step, and how far it has gone in it."""
        ring, style = self.ring, self.style
        ring.update(gravity=style.gravity, drag=style.drag)
        ring.reserve(self.tail - self.head, "slots", "starts", "moves")
        count = _list_moves(ring, begin=self.head, end=self.tail)
        return ring.starts[:count], ring.moves[:count]

    def rebound(self, distances: Array, points: Array, normals: Array) -> None:
        """With what each of the `moves` has hit."""
        self.ring.update(distances=distances, points=points, normals=normals)
        self.ring.update(bounce=self.style.bounce, friction=self.style.friction)
        self.rewrites += bool(_rebound(self.ring, end=len(distances)))
