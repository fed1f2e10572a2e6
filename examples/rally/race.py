"""The cars, their drivers and the clock."""

import numpy as np

import serried as sr
from examples.rally import course

SKY = "#b7d4f0"
COLORS = ["#e0322a", "#2a6fe0", "#f0c020", "#30b060", "#b050d0", "#f0f0f0"]
WHEELS = [(x, -0.15, z) for z in (-1.3, 1.3) for x in (-1.0, 1.0)]
BINDINGS = {
    "steer": [{"negative": "A", "positive": "D"}, {"negative": "Left", "positive": "Right"}, "Gamepad.LeftX"],
    "go": ["W", "Up", "Gamepad.RightTrigger"],
    "stop": ["S", "Down", "Gamepad.LeftTrigger"],
    "slide": ["Space", "Gamepad.A"],
    "right": ["R", "Gamepad.Y"],
}
DUST = sr.ParticleStyle(
    lifetime=(0.6, 1.2), speed=(0.3, 1), spread=1, inherit=0.35, drag=2, shape="box", extents=(1, 0.05, 0.2),
    sizes=(0.5, 1.8), colors=("#c8b08800", "#c8b08850", "#c8b08820", "#c8b08800"),
)  # fmt: skip
_LAP = len(course.ROAD)


@sr.component
class Driver:
    along: sr.i32 = 0  # How many of the road's points it has passed, over all laps.
    lane: sr.f32 = 0.0  # To the right of the middle.
    stuck_for: sr.f32 = 0.0


def build_cars(world: sr.World, ground: sr.Heightmap) -> np.ndarray:
    """The player's is the first, and starts last."""
    count = len(COLORS)
    along, lanes = 4 * np.arange(count) - 4 * count, np.resize((-3.0, 0.0, 3.0), count)
    paint = sr.Visual(sr.Mesh.cube((1.6, 0.44, 4)), sr.Material(clearcoat=1), COLORS)
    cars = world.spawn_batch(
        count,
        course.pose_on_road(ground, along, lanes, 0.7),
        sr.Box((1.2, 0.3, 2)),  # As wide as the wheels, which meet no other car.
        sr.Layers(member=2),
        sr.Body(1100),
        sr.Surface(friction=0.1),
        sr.Car(acceleration=7.5, top_speed=[34, *np.linspace(29, 24, count - 1)], cornering=12),
        Driver(along, lanes),
        paint,
    )
    cabin = sr.Visual(sr.Mesh.cube((1.35, 0.5, 1.7)), color="#23303c")
    world.spawn_batch(count, sr.Transform((0, 0.47, 0.25)), cabin, sr.Parent(cars))
    for place, size in ((0, 0.74, 0.3), (1.4, 0.06, 1.5)), ((0, 0.5, 1.85), (1.7, 0.06, 0.4)):
        world.spawn_batch(
            count, sr.Transform(place), sr.Visual(sr.Mesh.cube(size), color=COLORS), sr.Parent(cars)
        )
    wheels = sr.add_wheels(world, cars, WHEELS, radius=0.42, friction=4, frequency=1.7, travel=0.25).ravel()
    world.add(wheels, sr.Layers(member=2, mask=1))
    sideways = sr.Transform(rotation=sr.axis_angle((0, 0, 1), np.pi / 2))
    for mesh, color in (sr.Mesh.cylinder(0.42, 0.34), "#1b1b1e"), (sr.Mesh.cube((0.4, 0.36, 0.12)), "#ccc"):
        world.spawn_batch(len(wheels), sideways, sr.Visual(mesh, color=color), sr.Parent(wheels))
    world.spawn_batch(count, sr.Transform((0, -0.3, 1.6)), sr.ParticleEmitter(DUST), sr.Parent(cars))
    return np.asarray(cars)


def raise_dust(emitter: sr.ParticleEmitter, parent: sr.Read[sr.Parent], world: sr.World) -> None:
    emitter.rate[:] = 3 * abs(world.read(parent.entity, sr.Car).speed)


def follow_road(pose: sr.Read[sr.Transform], car: sr.Car, driver: Driver, time: sr.Time) -> None:
    """Every car notes its progress, and aims at the road ahead. The player's controls are then overruled."""
    place = pose.position[:, [0, 2]]
    near = driver.along[:, None] + np.arange(-12, 13)
    driver.along += np.linalg.norm(course.ROAD[near % _LAP] - place[:, None], axis=2).argmin(axis=1) - 12
    x, z = (course.ROAD[(driver.along + 8 + (0.5 * abs(car.speed)).astype(int)) % _LAP] - place).T
    right, _, back = sr.rotate(sr.inverse(pose.rotation), np.column_stack([x, 0 * x, z])).T
    bearing = np.arctan2(right + driver.lane, -back)
    is_too_fast = car.speed**2 * course.SHARPEST[driver.along % _LAP] > 8.5
    car.steer, car.throttle, car.brake = np.clip(4 * bearing, -1, 1), 1, 0.7 * is_too_fast
    driver.stuck_for = (driver.stuck_for + time.dt) * (abs(car.speed) < 1)


class Race(sr.AreaState):
    def on_create(self, area: sr.Area) -> None:
        world = area.world
        for plugin in sr.Physics(), sr.Terrains(), sr.Cars():
            world.install(plugin)
        self.ground = course.build(world)
        self.cars = build_cars(world, self.ground)
        self.me, self.laps, self.lap_began = int(self.cars[0]), list[float](), 0.0
        world.add_system(self.take_the_wheel, after=world.add_system(follow_road))
        world.add_system(raise_dust)
        # The camera follows a level stand-in for the car, so that it does not roll with it.
        self.stand_in = world.spawn(sr.Transform())
        area.camera.components.add(
            sr.Follow(self.stand_in, offset=(0, 2.2, 6), half_life=0.08, turns_with_target=True)
        )
        area.scene.add(sr.DirectionalLight(shadow_distance=70), rotation=sr.look_rotation((0.6, -0.7, -0.3)))
        world.set_resource(sr.Background(color=SKY))
        world.set_resource(sr.Fog(color=SKY, start=60, density=0.012))

    def take_the_wheel(self, world: sr.World, keys: sr.Input, time: sr.Time) -> None:
        car, pedal = world.get(self.me, sr.Car), keys.axis("go") - keys.axis("stop")
        is_braking = pedal * car.speed < -1
        car.throttle, car.brake = (0, abs(pedal)) if is_braking else (pedal, 0)
        car.steer, car.handbrake = keys.axis("steer"), keys.down("slide")

        drivers = world.read(self.cars, Driver)
        needs_help = drivers.stuck_for > 2.5
        needs_help[0] = keys.started("right")
        if needs_help.any():
            pose = course.pose_on_road(self.ground, drivers.along[needs_help], np.zeros(1), 1.2)
            sr.place_cars(world, self.cars[needs_help], pose.position, pose.rotation)
            world.write(self.cars[needs_help], Driver(stuck_for=0))
        if drivers.along[0] >= _LAP * (len(self.laps) + 1):
            self.laps.append(time.elapsed - self.lap_began)
            self.lap_began = time.elapsed

        pose = world.read(self.me, sr.Transform)
        x, _, z = sr.rotate(pose.rotation, (0, 0, -1))
        world.write(
            self.stand_in, sr.Transform(pose.position + np.array((0, 1.4, 0)), sr.look_rotation((x, 0, z)))
        )

    def on_draw(self, graphics: sr.Graphics) -> None:
        world = self.area.world
        along = world.read(self.cars, Driver).along
        lines = [
            f"{3.6 * abs(world.get(self.me, sr.Car).speed):.0f} km/h",
            f"Place {(along > along[0]).sum() + 1} of {len(along)}",
            f"Lap {len(self.laps) + 1}   {world.resource(sr.Time).elapsed - self.lap_began:.1f} s",
            f"Best {min(self.laps):.1f} s" if self.laps else "WASD, Space, R",
        ]
        graphics.rect(12, 12, 190, 28 * len(lines) + 16, "#0008", radius=8)
        for number, line in enumerate(lines):
            graphics.text(line, 26, 22 + 28 * number, "white", size=20)
