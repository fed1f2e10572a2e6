"""The hero, with its states and triggers, and the beetles."""

from dataclasses import dataclass

import serried as sr
from examples.platformer import art

GRAVITY = 50.0
_SPEED, _GRIP, _JUMP, _SPRING = 8.0, 70.0, 19.0, 29.0
_GRACE_TICKS = 6  # A jump still counts this long after leaving a ledge, or before landing.
_RESPAWN, _RESPAWN_TICKS = 0, 40


@dataclass
class Score:
    coins: int = 0
    falls: int = 0


class Patrol(sr.Behaviour, requires=(sr.Velocity, sr.Sprite)):
    """Walks to and fro, `reach` to each side of where the picture has it."""

    reach: sr.f32 = 2.0
    speed: sr.f32 = 2.0
    walked: sr.f32 = 0.0

    def update(self, dt: float) -> None:
        if self.walked * self.speed >= self.reach * abs(self.speed):
            self.speed = -self.speed
        self.walked += self.speed * dt
        self.sibling(sr.Velocity).linear.x = self.speed
        self.sibling(sr.Sprite).flip_x = self.speed < 0


def type_of(entity: sr.Entity) -> str:
    return entity.components[sr.Identity].type if sr.Identity in entity.components else ""


class Hero(sr.EntityState):
    tags = ("hero",)

    def __init__(self, score: Score) -> None:
        self.score, self.has_finished = score, False
        self.ticks_in_air = self.ticks_since_jump_key = _GRACE_TICKS + 1

    def on_create(self, entity: sr.Entity) -> None:
        self.home = tuple(entity.position)
        entity.components.add(sr.Sprite("hero", size=(1, 1)), sr.SpriteAnimation(rate=14))
        entity.mask = sr.BoxMask((0.3, 0.5))
        entity.movable = True
        entity.add_trigger(Touch())
        entity.add_trigger(Feet(sr.BoxMask((0.25, 0.05), offset=(0, -0.5))))
        entity.machine.swap(InAir())

    def on_step(self) -> None:
        self.ticks_in_air += 1
        self.ticks_since_jump_key = 0 if self.game.input.started("jump") else self.ticks_since_jump_key + 1
        if self.entity.position.y < -3:
            self.hurt()

    def on_timer(self, index: int) -> None:
        self.entity.teleport(self.home)
        self.entity.velocity = 0, 0, 0
        self.entity.machine.swap(InAir())

    def hurt(self) -> None:
        if not isinstance(self.entity.machine.state, Hurt):
            self.entity.machine.swap(Hurt())

    def show(self, first: int, count: int = 1) -> None:
        animation = self.entity.components[sr.SpriteAnimation]
        animation.first, animation.count = first, count

    def steer(self) -> None:
        wanted, velocity = self.game.input.axis("run") * _SPEED, self.entity.velocity
        most = _GRIP * self.game.dt
        velocity.x += min(max(wanted - velocity.x, -most), most)
        if wanted:
            self.entity.components[sr.Sprite].flip_x = wanted < 0

    def leap(self, speed: float, can_cut_short: bool) -> None:
        self.entity.velocity.y = speed
        self.ticks_since_jump_key = _GRACE_TICKS + 1
        self.entity.machine.swap(InAir(can_cut_short))


class OnGround(sr.State):
    def update(self) -> None:
        hero: Hero = self.entity.state
        hero.steer()
        hero.show(*((art.RUNNING, 4) if abs(self.entity.velocity.x) > 0.5 else (art.STANDING,)))
        if hero.ticks_since_jump_key <= _GRACE_TICKS:
            hero.leap(_JUMP, can_cut_short=True)
        elif hero.ticks_in_air > _GRACE_TICKS:
            self.entity.machine.swap(InAir())


class InAir(sr.State):
    def __init__(self, can_cut_short: bool = False) -> None:
        self.can_cut_short = can_cut_short

    def enter(self) -> None:
        self.entity.state.show(art.JUMPING)

    def update(self) -> None:
        hero: Hero = self.entity.state
        hero.steer()
        if self.can_cut_short and not hero.game.input.down("jump"):
            self.entity.velocity.y = min(self.entity.velocity.y, _JUMP / 2)
        if hero.ticks_in_air <= 1 and self.entity.velocity.y <= 0.1:
            self.entity.machine.swap(OnGround())


class Hurt(sr.State):
    def enter(self) -> None:
        self.entity.state.score.falls += 1
        self.entity.state.show(art.HURT)
        self.entity.velocity = 0, _JUMP / 2, 0
        self.entity.set_timer(_RESPAWN, _RESPAWN_TICKS)


class Feet(sr.Trigger):
    def action(self, other: sr.Entity, collision: sr.Collision) -> None:
        if type_of(other) == "Ground":
            self.owner.state.ticks_in_air = 0
        elif type_of(other) == "Spring" and not isinstance(self.owner.machine.state, Hurt):
            self.owner.state.leap(_SPRING, can_cut_short=False)


class Touch(sr.Trigger):
    def enter(self, other: sr.Entity, collision: sr.Collision) -> None:
        hero: Hero = self.owner.state
        match type_of(other):
            case "Coin":
                hero.score.coins += 1
                other.destroy()
            case "Flag":
                hero.home = tuple(other.position)
                other.components[sr.Sprite].frame = art.RAISED_FLAG
            case "Danger":
                hero.hurt()
            case "Door":
                hero.has_finished = True
