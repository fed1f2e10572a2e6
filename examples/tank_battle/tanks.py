"""A tank is a kit of parts on wheels. A player and the computer work it by the same commands."""

import numpy as np

import serried as sr
from examples.tank_battle.rules import (
    FIRE,
    FORT,
    HOME,
    LOOSE,
    NAMES,
    REPAIR,
    SCENERY,
    SPARE,
    TANK_COLORS,
    TROOPS,
    Ways,
)
from serried import ai, things

FULL_HEALTH = {"Hull": 600, "Cannon": 150, "Pod": 50, "LeftSkirt": 60, "RightSkirt": 60}
REACH = 4.5
WHEELS = [(x, -0.2, z) for x in (-1.2, 1.2) for z in (-1.7, 0, 1.7)]


@sr.component
class Seat:
    """A place in the battle, which outlives the tanks that fill it. It is on a player, or on its own."""

    side: sr.i32 = 0
    lane: sr.f32 = 0.0
    tank: sr.EntityId = sr.NO_ENTITY
    wait: sr.f32 = 0.0  # Until it has a tank again.
    kills: sr.i32 = 0
    bearing: sr.f32 = 0.0  # Of the turret, while a player traverses it.
    by_hand: sr.f32 = 0.0  # Seconds until the turret tracks by itself again.


@sr.component
class Litter:
    """Seconds that a loose part or a crate has left on the ground."""

    seconds: sr.f32 = 30.0


def build_tank(world: sr.World, kit: things.Kit, seat: int, z: float) -> None:
    side, lane = world.get(seat, Seat).side, world.get(seat, Seat).lane
    parts = kit.spawn(
        world,
        sr.Transform((lane, 0.9, HOME[side] * z), sr.axis_angle((0, 1, 0), np.pi * side)),
        sr.Body,
        sr.Layers(TROOPS[side]),
        things.Vehicle(acceleration=9, top_speed=13, tracked=True),
        things.Team(side),
        things.Actor,
        things.Inventory(reach=REACH + 1),
        things.Health(FULL_HEALTH["Hull"], FULL_HEALTH["Hull"], armour=3, on_death=things.Death.SCATTER),
        things.Explosive(radius=8, damage=40, impulse=2500),
        mass=300,
    )
    hull = parts["Hull"]
    world.write(hull, things.Part(mass=4000), sr.Body(5500))
    world.add(hull, sr.WorldBar(offset=(0, 2.6, 0), color="#8cf05a"))
    world.spawn_batch(
        len(WHEELS), sr.Transform(WHEELS), things.Wheel(0.45, 0.45, mask=SCENERY), sr.Parent(hull)
    )
    sights = things.Targeting(70, cone=1.2, mask=SCENERY, shot_speed=80)
    world.add(parts["Turret"], sights, things.Swivel(speed=2))
    cannon = things.Gun(rate=10, speed=80, recoil=5000, muzzle=(0, 0, -2.7)), things.Interactor(FIRE, 0, 0.8)
    world.add(parts["Cannon"], *cannon, things.Swivel((1, 0, 0), 1.5, -0.15, 0.5))
    pod = things.Gun(rate=8, speed=60, spread=0.04, muzzle=(0, -0.6, -1)), things.AutoFire(0.25)
    world.add(parts["Pod"], *pod, things.Targeting(25, mask=SCENERY), things.Swivel(speed=6))
    for name in "Cannon", "Pod", "LeftSkirt", "RightSkirt":
        world.add(parts[name], things.Health(armour=3, on_death=things.Death.DETACH), things.Item(SPARE))
    if world.has(seat, sr.Player):
        world.write(seat, sr.Player(controlled=hull))
    else:
        way = ai.Navigator(world.resource(Ways).grid, (0, 0, -HOME[side] * (FORT - 25)), reach=8)
        world.add(hull, way, ai.Steering(6))
    world.write(seat, Seat(tank=hull, wait=4))
    for part in parts.values():
        refit(world, hull, part)


def refit(world: sr.World, tank: int, part: int) -> None:
    """Make a part as good as new, and its tank's own."""
    side, name = world.get(tank, things.Team).number, world.get(part, things.Part).name
    world.write(part, sr.Visual(color=TANK_COLORS[side]))
    world.add(part, sr.Layers(TROOPS[side]))
    world.remove(part, Litter)
    if name in FULL_HEALTH:
        world.write(part, things.Health(FULL_HEALTH[name], FULL_HEALTH[name]))
    if world.has(part, things.Gun):
        world.write(part, things.Gun(f"{NAMES[side]} {'shell' if name == 'Cannon' else 'bullet'}"))
    if name == "Cannon":
        world.remove(part, things.AutoFire)
        if world.has(tank, ai.Navigator):
            world.add(part, things.AutoFire(0.06))


def part_of(world: sr.World, tank: int, name: str) -> int:
    below = world.descendants(tank)
    parts = below[world.has(below, things.Part)]
    return next((int(each) for each in parts[world.read(parts, things.Part).name == name]), sr.NO_ENTITY)


def replace_tanks(world: sr.World, kit: things.Kit, time: sr.Time) -> None:
    for entity in world.query(Seat).ids().tolist():
        if not world.is_alive((seat := world.get(entity, Seat)).tank):
            seat.wait -= time.dt
            if seat.wait <= 0:
                build_tank(world, kit, entity, FORT - 14)


def drive(world: sr.World, devices: sr.Input, time: sr.Time) -> None:
    for entity in world.query(Seat, sr.Player).ids().tolist():
        seat, keys = world.get(entity, Seat), devices.of(world.get(entity, sr.Player))
        if not world.is_alive(tank := seat.tank):
            continue
        world.write(tank, things.Vehicle(throttle=keys.axis("throttle"), steer=keys.axis("steer")))
        if keys.down("fire") or keys.started("fire"):
            world.send(things.Command(FIRE, urgency=things.Urgency.IF_READY), to=tank)
        if keys.axis("traverse") or seat.by_hand > 0:
            traverse(world, seat, keys.axis("traverse"), time.dt)


def traverse(world: sr.World, seat: Seat, push: float, dt: float) -> None:
    turret, hull = part_of(world, seat.tank, "Turret"), world.read(seat.tank, sr.Transform)
    seat.bearing = (
        seat.bearing if seat.by_hand > 0 else world.get(turret, things.Swivel).angle
    ) - 1.8 * push * dt
    seat.by_hand = 3.0 if push else seat.by_hand - dt
    (world.disable if seat.by_hand > 0 else world.enable)(turret, things.Targeting)
    way = sr.rotate(sr.compose(hull.rotation, sr.axis_angle((0, 1, 0), seat.bearing)), (0, 0, -35))
    world.write(turret, things.Aim(hull.position + way, True))


@sr.system(every=6)
def scavenge(world: sr.World, time: sr.Time) -> None:
    """A tank takes up a part that it lacks, or a crate if it is hurt, by driving near."""
    litter, tanks = world.query(Litter, sr.Without[sr.Parent]).ids(), world.query(things.Vehicle).ids()
    seconds = world.read(litter, Litter).seconds - time.dt
    world.write(litter, Litter(seconds))
    world.despawn(litter[seconds <= 0])
    litter = litter[seconds > 0]
    gaps = world.read(tanks, sr.Transform).position[:, None] - world.read(litter, sr.Transform).position
    for row, column in np.argwhere(sr.length(gaps) < REACH):
        tank, item = int(tanks[row]), int(litter[column])
        if not world.has(item, things.Part):
            is_wanted, verb = world.get(tank, things.Health).points < FULL_HEALTH["Hull"], things.Verb.USE
        else:  # Not while it is still falling off.
            is_wanted = world.get(item, Litter).seconds < Litter.seconds - 2
            is_wanted &= len(things.free_sockets(world, tank, world.get(item, things.Part).name)) > 0
            verb = things.Verb.EQUIP
        if is_wanted:
            for step in things.Verb.PICK_UP, verb:
                world.send(things.Handle(step, item), to=tank)


def throw_clear(world: sr.World, fallen: sr.Inbox[things.Detached]) -> None:
    for each in fallen:
        if world.is_alive(each.to):
            world.add(each.to, Litter, sr.Layers(LOOSE))
            world.write(each.to, sr.Visual(color="#ffd23c"))
            outward = sr.world_transform(world, each.to).position
            if world.is_alive(each.base):
                outward = sr.normalize(outward - sr.world_transform(world, each.base).position) * 5
            else:
                outward = np.sin(outward * 40) * 5
            world.get(each.to, sr.Velocity).linear += (outward[0], 6, outward[2])


def take_stock(world: sr.World, handled: sr.Inbox[things.Handled]) -> None:
    for each in handled:
        if not world.is_alive(each.to):
            continue
        if each.refusal == things.Refusal.NO_SOCKET:
            world.send(things.Handle(things.Verb.DROP, each.item), to=each.to)
        elif each.refusal == things.Refusal.NONE and each.kind == REPAIR and each.verb == things.Verb.USE:
            world.send(things.Damage(-300), to=each.to)
        elif (
            each.refusal == things.Refusal.NONE
            and each.verb == things.Verb.EQUIP
            and world.is_alive(each.item)
        ):
            refit(world, each.to, each.item)


def count_kills(world: sr.World, seat: Seat, deaths: sr.Inbox[things.Died]) -> None:
    if len(deaths):
        is_mine = (deaths.killer == seat.tank[:, None]) & (deaths.team == 1 - seat.side[:, None])
        is_mine &= ~world.is_alive(deaths.to)  # A part that is shot off is no kill.
        seat.kills += is_mine.sum(axis=1, dtype=np.int32)


@sr.system(period=8.0)
def drop_crate(world: sr.World, prefabs: sr.Prefabs, random: sr.Random) -> None:
    prefabs.spawn(
        world, "Crate", sr.Transform((random.uniform(-35, 35), 20, random.uniform(-45, 45))), Litter
    )
