"""Birds that keep apart, fly alike and stay together, by looking only at their neighbours."""

import numpy as np

import serried as sr

SIGHT, SPEED, SKY = 2.0, 5.0, 12.0


@sr.component(requires=(sr.Transform, sr.Velocity))
class Bird:
    pass


@sr.system(compiled=True, parallel=True, where=sr.With[Bird])
def flock(
    me: sr.EntityId, place: sr.Transform, velocity: sr.Velocity, birds: sr.Neighbours[Bird], time: sr.Time
) -> None:
    pull, seen = sr.Vec3(0, 0, 0), 0
    for other in birds.within(place.position, SIGHT, ignore=me):
        crowding = 2 / (sr.dot(other.offset, other.offset) + 0.01)
        pull += 3 * (other.velocity - velocity.linear) + other.offset * (1 - crowding)
        seen += 1
    homeward = sr.clamp_length(place.position, SKY) - place.position
    velocity.linear = SPEED * sr.normalize(velocity.linear + (pull / max(seen, 1) + homeward) * time.dt)
    place.position += velocity.linear * time.dt


def main() -> None:
    world, rng, count = sr.World(), np.random.default_rng(0), 3000
    world.add_system(flock)
    start = sr.Transform(position=rng.uniform(-SKY, SKY, (count, 3)))
    birds = world.spawn_batch(count, Bird, start, sr.Velocity(linear=rng.normal(size=(count, 3))))
    for second in range(6):
        headings = sr.normalize(world.read(birds, sr.Velocity).linear)
        nearest = sr.nearest(world, world.read(birds, sr.Transform).position, among=Bird, ignore=birds)
        beside = sr.normalize(world.read(nearest.entity[:, 0], sr.Velocity).linear)
        print(
            f"{second} s: a bird and the next agree on their heading by {sr.dot(headings, beside).mean():.2f}"
        )
        for _ in range(60):
            world.step(1 / 60)


if __name__ == "__main__":
    main()
