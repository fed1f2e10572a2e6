"""The hero, and what moves by itself."""

import math

import serried as sr
from examples.platformer import art

GRAVITY = 50.0
_SPEED, _GRIP, _JUMP, _SPRING = 8.0, 70.0, 18.0, 25.0
_GRACE_TICKS = 6  # A jump still counts this long after leaving a ledge, or before landing.
_RESPAWN, _RESPAWN_TICKS = 0, 40


class Patrol(sr.Behaviour, requires=(sr.Velocity, sr.Sprite)):
    """Walks to and fro, `reach` to each side of where the map has it."""

    reach: sr.f32 = 2.0
    speed: sr.f32 = 2.0
    walked: sr.f32 = 0.0

    def update(self, dt: float) -> None:
        if self.walked * self.speed >= self.reach * abs(self.speed):
            self.speed = -self.speed
        self.walked += self.speed * dt
        self.sibling(sr.Velocity).linear.x = self.speed
        self.sibling(sr.Sprite).flip_x = self.speed < 0


class Shuttle(sr.Behaviour):
    """Sets off to another object and back, for ever."""

    to: sr.EntityId = sr.NO_ENTITY
    seconds: sr.f32 = 2.0

    def update(self, dt: float) -> None:
        goal = sr.Transform(position=self.world.read(self.to, sr.Transform).position)
        sr.tween(self.world, self.entity, self.seconds, goal, ease="in_out_sine", loops=math.inf, yoyo=True)
        self.enabled = False


class Hero(sr.EntityState):
    tags = ("hero",)

    def __init__(self, lowest: float) -> None:
        self.lowest, self.coins, self.falls = lowest, 0, 0
        self.is_hurt = self.is_home = self.can_cut_short = False
        self.ticks_in_air = self.ticks_since_jump_key = _GRACE_TICKS + 1

    @property
    def body(self) -> sr.Character:
        return self.entity.components[sr.Character]

    def on_create(self, entity: sr.Entity) -> None:
        self.checkpoint = tuple(entity.position)
        entity.components.add(sr.Sprite("hero", size=(1, 1)), sr.SpriteAnimation(rate=14))
        entity.components.add(sr.Capsule(0.3, 0.2), sr.Character, sr.Locks(linear=(False, False, True)))
        entity.add_trigger(Touch(sr.BoxMask((0.3, 0.45))))

    def on_step(self) -> None:
        body, keys = self.body, self.game.input
        if body.grounded and self.ticks_in_air > 15:
            self.burst("dust", 8, -0.5)
        self.ticks_in_air = 0 if body.grounded else self.ticks_in_air + 1
        self.ticks_since_jump_key = 0 if keys.started("jump") else self.ticks_since_jump_key + 1
        wanted, most = keys.axis("run") * _SPEED * (not self.is_hurt), _GRIP * self.game.dt
        body.walk.x += min(max(wanted - body.walk.x, -most), most)
        if wanted:
            self.entity.components[sr.Sprite].flip_x = wanted < 0
        if max(self.ticks_in_air, self.ticks_since_jump_key) <= _GRACE_TICKS and not self.is_hurt:
            self.leap(_JUMP, can_cut_short=True)
        elif self.can_cut_short and not keys.down("jump"):
            body.drift.y = min(body.drift.y, _JUMP / 2)
        if body.obstacle_normal.y < -0.7:
            self.break_crate(body.obstacle)
        if self.entity.position.y < self.lowest:
            self.hurt()
        on_foot = (art.RUNNING, 4) if abs(body.velocity.x) > 0.5 and wanted else (art.STANDING, 1)
        animation = self.entity.components[sr.SpriteAnimation]
        pose = (art.HURT, 1) if self.is_hurt else on_foot if body.grounded else (art.JUMPING, 1)
        animation.first, animation.count = pose

    def on_timer(self, index: int) -> None:
        self.entity.teleport(self.checkpoint)
        self.body.drift, self.is_hurt = (0, 0, 0), False

    def burst(self, style: str, count: int, lift: float = 0, color: str = "white") -> None:
        x, y, _ = self.entity.position
        sr.emit_particles(self.area.world, style, count, (x, y + lift, 0), color=color)

    def leap(self, speed: float, can_cut_short: bool = False) -> None:
        self.body.drift.y, self.can_cut_short = speed, can_cut_short
        self.ticks_in_air = self.ticks_since_jump_key = _GRACE_TICKS + 1

    def hurt(self) -> None:
        if not self.is_hurt:
            self.is_hurt, self.falls = True, self.falls + 1
            self.leap(_JUMP / 2)
            self.entity.set_timer(_RESPAWN, _RESPAWN_TICKS)

    def break_crate(self, layer: int) -> None:
        world, (x, y, _) = self.area.world, self.entity.position
        if world.has(layer, sr.TileLayer):
            cell = sr.cell_at(world, layer, (x, y + 1))
            if sr.tile_properties(world, layer, *cell).get("class") == "Crate":
                sr.set_tiles(world, layer, *cell, 0)
                self.burst("chips", 14, 1, "#cf9556")
                self.coins += 1


class Touch(sr.Trigger):
    def enter(self, other: sr.Entity, collision: sr.Collision) -> None:
        hero: Hero = self.owner.state
        kind = other.components[sr.Identity].type if sr.Identity in other.components else ""
        if kind == "Coin":
            hero.coins += 1
            hero.burst("sparks", 12)
            other.destroy()
        elif kind == "Flag":
            hero.checkpoint = tuple(other.position)
            other.components[sr.Sprite].frame = list(art.TILES).index("raised flag")
        elif kind == "Spring":
            hero.leap(_SPRING)
            squashed = sr.Transform(scale=(1.4, 0.6, 1))
            sr.tween(
                self.area.world, other.id, 0.5, sr.Transform(scale=1), start=squashed, ease="out_elastic"
            )
        elif kind == "Beetle" and hero.body.velocity.y < -2 and not hero.is_hurt:
            hero.burst("chips", 10, -0.5, "#9d4edd")
            hero.leap(_JUMP * 0.7)
            other.destroy()
        elif kind in ("Beetle", "Water"):
            hero.burst("chips", 16, -0.3, "#dff6ff")
            hero.hurt()
        elif kind == "Home":
            hero.is_home = True
