"""Joints: a ragdoll is shoved down a flight of stairs. Give a file name to get a picture of its fall."""

import sys

import numpy as np

import serried as sr

STEPS, RISE, TREAD = 12, 0.25, 0.35
TOP = STEPS * RISE
SIDEWAYS = (0, 0, 1)


def ragdoll(world: sr.World, feet: tuple[float, float, float]) -> dict[str, int]:
    """It stands on `feet` and faces along x. Each joint sits on the part that hangs from it."""
    parts: dict[str, int] = {}

    def part(name: str, y: float, z: float, shape: object, mass: float, *joint: object) -> int:
        place = sr.Transform(position=np.add(feet, (0, y, z)))
        look = sr.Visual(color=(0.9, 0.6, 0.3))
        parts[name] = world.spawn(place, shape, sr.Body(mass), sr.Damping(angular=0.5), look, *joint)
        return parts[name]

    def socket(to: int, y: float, swing: float) -> sr.BallJoint:
        return sr.BallJoint(b=to, anchor=(0, y, 0), swing=swing, low=-0.5, high=0.5, motor_torque=1)

    def hinge(to: int, y: float, low: float, high: float) -> sr.HingeJoint:
        return sr.HingeJoint(b=to, anchor=(0, y, 0), axis=SIDEWAYS, low=low, high=high, motor_torque=1)

    hips = part("hips", 1.0, 0, sr.Box((0.1, 0.1, 0.16)), 12)
    chest = part("chest", 1.32, 0, sr.Box((0.11, 0.2, 0.18)), 22, socket(hips, -0.21, 0.5))
    part("head", 1.67, 0, sr.Sphere(0.12), 5, socket(chest, -0.13, 0.6))
    for side, z in ("left", -1), ("right", 1):
        thigh = part(f"{side} thigh", 0.68, 0.1 * z, sr.Capsule(0.08, 0.15), 8, socket(hips, 0.23, 1.3))
        part(f"{side} shin", 0.23, 0.1 * z, sr.Capsule(0.06, 0.17), 4, hinge(thigh, 0.22, -2.3, 0))
        arm = part(f"{side} arm", 1.34, 0.25 * z, sr.Capsule(0.05, 0.11), 2, socket(chest, 0.15, 2.2))
        part(f"{side} forearm", 1.02, 0.25 * z, sr.Capsule(0.045, 0.12), 1.5, hinge(arm, 0.16, 0, 2.4))
    return parts


def main() -> None:
    world = sr.World()
    world.install(sr.Physics())
    stone = sr.Surface(friction=0.2), sr.Visual(color=(0.55, 0.57, 0.6))
    world.spawn(sr.Plane(), *stone)
    step = np.arange(STEPS)
    half = np.column_stack([np.full(STEPS, TREAD / 2), (TOP - step * RISE) / 2, np.full(STEPS, 1.5)])
    world.spawn_batch(
        STEPS, sr.Transform(np.column_stack([step * TREAD, half[:, 1], 0 * step])), sr.Box(half), *stone
    )
    parts = ragdoll(world, (0, TOP, 0))
    ids = list(parts.values())
    sr.apply_impulse(world, parts["chest"], (160, 0, 0), points=(0, TOP + 1.4, 0.1))

    while not np.all(world.has(ids, sr.Asleep)) and world.resource(sr.Time).elapsed < 20:
        world.step(1 / 60)
        if len(sys.argv) > 1 and sys.argv[1].endswith(".png") and world.resource(sr.Time).step == 70:
            eye = np.array([4.5, 3.5, 5])
            world.spawn(sr.Transform(eye, sr.look_rotation((2, 1.8, 0) - eye)), sr.Camera())
            sr.Renderer(world).render((800, 600)).save(sys.argv[1])
    x, y, _ = world.get(parts["head"], sr.Transform).position
    print(f"After {world.resource(sr.Time).elapsed:.1f} s its head is {x:.1f} m along, {TOP - y:.1f} m down.")
    for name in "left shin", "right shin", "left forearm", "right forearm":
        angle = world.get(parts[name], sr.JointState).position
        print(f"The {name} is bent by {abs(np.degrees(angle)):.0f} degrees.")


if __name__ == "__main__":
    main()
