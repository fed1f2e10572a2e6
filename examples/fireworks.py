"""A compiled system: plain Python for one entity, run as machine code on all cores."""

import serried as sr

GRAVITY = sr.Vec3(0, -9.81, 0)


@sr.component
class Ember:
    seconds_left: sr.f32 = 1.0
    bursts: sr.u8 = 0


@sr.system(parallel=True)
def fly(transform: sr.Transform, velocity: sr.Velocity, time: sr.Time) -> None:
    velocity.linear += GRAVITY * time.dt
    transform.position += velocity.linear * time.dt


@sr.system(parallel=True, after=fly)
def burst(
    me: sr.EntityId, ember: Ember, at: sr.Transform, time: sr.Time, rng: sr.Random, commands: sr.Commands
) -> None:
    ember.seconds_left -= time.dt
    if ember.seconds_left > 0:
        return
    commands.despawn(me)
    for _ in range(40 if ember.bursts else 0):
        spark = Ember(seconds_left=rng.uniform(0.8, 1.2), bursts=ember.bursts - 1)
        commands.spawn(spark, at, sr.Velocity(linear=rng.direction() * 8))


def main() -> None:
    world = sr.World(seed=1)
    world.add_system(fly)
    world.add_system(burst)
    world.spawn(Ember(bursts=3), sr.Transform(), sr.Velocity(linear=(0, 40, 0)))
    while len(world):
        for _ in range(30):
            world.step(1 / 60)
        print(f"{world.resource(sr.Time).elapsed:.1f} s: {len(world):,} embers")


if __name__ == "__main__":
    main()
