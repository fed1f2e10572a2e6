"""Messages: one system says what happened, and others decide what that means."""

from functools import partial

import serried as sr


@sr.component
class Fighter:
    name: str = ""
    health: sr.i32 = 20
    foe: sr.EntityId = sr.NO_ENTITY


@sr.message
class Blow:
    damage: sr.i32 = 0


@sr.system(every=2)
def strike(fighters: Fighter, rng: sr.Random, commands: sr.Commands) -> None:
    commands.send(Blow(damage=rng.integers(1, 7, len(fighters.foe))), to=fighters.foe)


@sr.system(compiled=True)
def suffer(blow: Blow, fighter: Fighter) -> None:
    fighter.health -= blow.damage


def report(fighter: Fighter, blow: Blow) -> None:
    print(fighter.name, "takes", blow.damage)


def main() -> None:
    world = sr.World(seed=3)
    world.add_system(strike)
    world.add_system(suffer)
    pair = [world.spawn(Fighter(name=name)) for name in ("Red", "Blue")]
    world.write(pair, Fighter(foe=pair[::-1]))
    for entity in pair:
        world.subscribe(Blow, partial(report, world.get(entity, Fighter)), entity=entity)
    while world.read(pair, Fighter).health.min() > 0:
        world.step()
    fighters = world.read(pair, Fighter)
    print(fighters.name[fighters.health.argmax()], "wins")


if __name__ == "__main__":
    main()
