"""Who and what is in the castle."""

from __future__ import annotations

import math

import serried as sr
from examples.maze.art import FIRE, SPARKS
from examples.maze.castle import is_plain
from serried import ai, things

PEOPLE, WALLS = 2, 1  # Layers.
CHEST = sr.Vec3(0, 1.3, 0)
_SWING, _RECOVER, _THINK = range(3)  # Timers.


@sr.component
class Flame:
    """Makes a lamp flicker."""

    intensity: sr.f32 = 5.0


@sr.system(compiled=True)
def flicker(me: sr.EntityId, flame: sr.Read[Flame], light: sr.PointLight, time: sr.Time) -> None:
    phase = time.step * 0.17 + me % 100
    light.intensity = flame.intensity * (1 + 0.12 * math.sin(phase) * math.sin(2.7 * phase))


def kindle(area: sr.Area, holder: int, height: float, size: float, intensity: float) -> None:
    """Set a fire on an entity."""
    lamp = (
        sr.PointLight("#ff9a50", intensity, range=6 + 3 * size, shadows=not is_plain(area.game)),
        Flame(intensity),
    )
    area.scene.add(*lamp, sr.Parent(holder), position=(0, height + 0.2 * size, 0))
    for emitter in sr.ParticleEmitter(FIRE, 150), sr.ParticleEmitter(SPARKS, 4 * size**2):
        area.scene.add(emitter, sr.Parent(holder), position=(0, height, 0), scale=size)


def torch(area: sr.Area, *place: object, intensity: float = 4) -> None:
    stick = area.scene.add(sr.Visual("stick", "wood", casts_shadow=False), *place)
    kindle(area, stick.id, 0.3, 1, intensity)


class Knight(sr.EntityState):
    model, foe, full_health, swing_speed = "", "", 0, 1.0

    def on_create(self, entity: sr.Entity) -> None:
        self.health = self.full_health
        entity.components.add(sr.Capsule(0.35, 0.55, (0, 0.9, 0)), sr.Character(), sr.Layers(PEOPLE))
        entity.components.add(things.Walker(), sr.Visual(self.model), sr.Animator("move"))
        self.arms = self.area.scene.add(sr.AnimationLayer(entity.id, mask="chest", fade_out=0.15))
        self.area.world.subscribe(sr.AnimationEvent, self.on_animation, entity=entity.id)

    def on_step(self) -> None:
        parts = self.entity.components
        parts[sr.Animator].blend = sr.length(parts[sr.Character].walk)

    def play(self, sound: str, volume: float = 1) -> None:
        self.area.create_positional_audio(
            sound, self.entity.position, near=4, volume=volume, despawn=True
        ).play()

    def swing(self) -> None:
        if not self.entity.ticks_left(_SWING):
            self.entity.set_timer(_SWING, round(0.5 / self.swing_speed / self.game.dt))
            sr.play_clip(
                self.area.world,
                self.arms.id,
                "slash",
                fade=0.05,
                speed=self.swing_speed,
                loop=False,
                restart=True,
            )

    def on_animation(self, event: sr.AnimationEvent) -> None:
        self.play("step" if event.name == "step" else "swing", 0.4)
        if event.name == "blow":
            for other in self.area.find_entities(self.foe):
                if sr.distance(other.position, self.entity.position + self.entity.forward * 0.8) < 1.2:
                    other.state.hurt(sr.normalize(other.position - self.entity.position))

    def hurt(self, way: sr.Vec3) -> None:
        self.health -= 1
        self.entity.components[sr.Character].drift = way * 2 + (0, 2, 0)
        sr.emit_particles(self.area.world, SPARKS, 40, self.entity.position + CHEST, directions=way)
        self.play("clang")


class Hero(Knight):
    tags, model, foe, full_health, swing_speed = ("hero",), "hero", "guard", 6, 1.3

    def on_create(self, entity: sr.Entity) -> None:
        super().on_create(entity)
        grip = sr.TwoBoneIK(entity.id, "hand.L", pole=(-0.5, -1, 0.5), align=True)
        self.area.scene.add(grip, sr.Parent(entity.id), position=(-0.5, 1.4, -0.35))
        torch(self.area, sr.Parent(entity.id), sr.BoneAttachment("hand.L", (0, 0.17, 0)), intensity=2.5)
        view = sr.Orbit(
            entity.id, (0, 2, 0), half_life=0.05, yaw=0.2, pitch=-0.06, zoom=4, walls=WALLS, steered=True
        )
        self.area.camera.components.add(view)

    def on_step(self) -> None:
        super().on_step()
        controls, parts, view = self.game.input, self.entity.components, self.area.camera.components[sr.Orbit]
        look, walk = controls.vector("look") * 2.4 * self.game.dt, controls.vector("walk")
        view.yaw, view.pitch = view.yaw - look.x, view.pitch + look.y / 2
        parts[things.Drive].velocity = sr.rotate(sr.axis_angle((0, 1, 0), view.yaw), (walk.x, 0, -walk.y)) * 5
        if controls.started("jump"):
            parts[things.Walker].jump = 5.2
        if controls.down("strike"):
            self.swing()

    def hurt(self, way: sr.Vec3) -> None:
        if not self.entity.ticks_left(_RECOVER):
            super().hurt(way)
            self.entity.set_timer(_RECOVER, round(1 / self.game.dt))
            self.area.camera.tween(0.8, sr.Vignette(color="black"), start=sr.Vignette(color="red"))
            self.play("hurt")


class Guard(Knight):
    tags, model, foe, full_health, swing_speed = ("guard",), "guard", "hero", 3, 0.75

    def __init__(self, mesh: ai.NavMesh, beat: tuple[tuple[float, ...], ...], hero: sr.Entity) -> None:
        self.mesh, self.beat, self.hero = mesh, list(beat), hero

    def on_create(self, entity: sr.Entity) -> None:
        super().on_create(entity)
        entity.components.add(ai.NavAgent(self.mesh))
        entity.machine.swap(Patrol())
        entity.set_timer(_THINK, 10, looping=True)

    @property
    def agent(self) -> ai.NavAgent:
        return self.entity.components[ai.NavAgent]

    def on_timer(self, index: int) -> None:
        way = self.hero.position - self.entity.position
        if index == _THINK and sr.length(way) < 7:
            wall = sr.raycast(self.area.world, self.entity.position + CHEST, way, sr.length(way), mask=WALLS)
            if wall.entity[0] == sr.NO_ENTITY:
                self.alert()

    def alert(self) -> None:
        if isinstance(self.entity.machine.state, Patrol):
            self.entity.machine.swap(Chase())

    def hurt(self, way: sr.Vec3) -> None:
        super().hurt(way)
        self.alert()
        self.entity.components[sr.WorldBar].value = self.health / self.full_health
        if self.health == 0:
            sr.emit_particles(self.area.world, FIRE, 150, self.entity.position + CHEST)
            self.entity.destroy()


class Patrol(sr.State):
    def enter(self) -> None:
        guard = self.entity.state
        guard.beat.reverse()
        guard.agent.goal, guard.agent.speed = guard.beat[0], 1.4

    def update(self) -> None:
        if self.entity.state.agent.state == ai.PathState.ARRIVED:
            self.enter()


class Chase(sr.State):
    def enter(self) -> None:
        guard = self.entity.state
        guard.agent.target, guard.agent.speed, guard.agent.reach = guard.hero.id, 3.4, 1.2
        self.entity.components.add(sr.WorldBar(1, (0, 2.2, 0), color="crimson"))
        self.area.scene.add(sr.LookAt(self.entity.id, "head"), sr.Parent(guard.hero.id), position=CHEST)

    def update(self) -> None:
        guard = self.entity.state
        if sr.distance(guard.hero.position, self.entity.position) < 1.9:
            self.entity.look_at((guard.hero.position.x, self.entity.position.y, guard.hero.position.z))
            guard.swing()


class OnHero(sr.Trigger):
    mask = sr.SphereMask(1.4)

    def enter(self, other: sr.Entity, collision: sr.Collision) -> None:
        if "hero" in other.tags:
            self.owner.state.touch()


class Beacon(sr.EntityState):
    tags = ("unlit",)

    def on_create(self, entity: sr.Entity) -> None:
        entity.components.add(sr.Cylinder(0.4, 0.5, (0, 0.5, 0)), sr.Outline("gold"))
        foot, bowl = sr.Mesh.cone(0.35, 1, 8), sr.Mesh.cone(0.6, 0.5, 8)
        self.area.scene.add(sr.Visual(foot, "iron"), sr.Parent(entity.id), position=(0, 0.5, 0))
        self.area.scene.add(
            sr.Visual(bowl, "iron"), sr.Parent(entity.id), position=(0, 0.8, 0), scale=(1, -1, 1)
        )
        entity.components.add(sr.WorldText("Beacon", (0, 1.5, 0), size=10, color="gold", on_top=True))
        entity.add_trigger(OnHero())

    def touch(self) -> None:
        """The fire draws the guards from far around."""
        if "unlit" in self.entity.tags:
            self.entity.tags = ()
            self.entity.components.remove(sr.Outline, sr.WorldText)
            kindle(self.area, self.entity.id, 1.15, 3, 22)
            self.area.create_audio("kindle", despawn=True).play()
            for guard in self.area.find_entities("guard"):
                if sr.distance(guard.position, self.entity.position) < 15:
                    guard.state.alert()
