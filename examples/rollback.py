"""Rollback: two peers play at once, guess each other's late input, and step again when a guess was wrong."""

import random

import serried as sr

STEPS, MAX_DELAY = 240, 8


@sr.component
class Pilot:
    thrust: sr.f32 = 0.0


@sr.system
def fly(pilot: sr.Read[Pilot], velocity: sr.Velocity, time: sr.Time) -> None:
    velocity.linear[:, 0] += pilot.thrust * time.dt


class Peer:
    def __init__(self) -> None:
        self.world = sr.World()
        self.world.install(sr.Physics(gravity=(0, 0, 0)))
        self.world.add_system(fly)
        self.ships = self.world.spawn_batch(
            2, sr.Transform([(-1, 0, 0), (1, 0, 0)]), sr.Sphere, sr.Body, Pilot
        )
        self.known: list[list[int]] = [[], []]  # Each player's input for each step, as far as it has come.
        self.past: dict[int, tuple[bytes, list[int]]] = {}  # Before each step that rests on a guess.
        self.repeated = 0

    def inputs(self, step: int) -> list[int]:
        """A player is taken to do what they did last."""
        return [each[min(step, len(each) - 1)] if each else 0 for each in self.known]

    def advance_to(self, goal: int) -> None:
        time = self.world.resource(sr.Time)
        if wrong := [step for step, (_, used) in self.past.items() if used != self.inputs(step)]:
            self.repeated += time.step - min(wrong)
            self.world.restore(self.past[min(wrong)][0])
        for step in range(time.step, goal):
            self.past[step] = self.world.snapshot(), self.inputs(step)
            self.world.write(self.ships, Pilot(self.inputs(step)))
            self.world.step()
        settled = min(map(len, self.known))
        self.past = {step: each for step, each in self.past.items() if step >= settled}


def main() -> None:
    dice = random.Random(1)
    played = [
        [push for _ in range(STEPS // 10) for push in [dice.choice([-way, way, way])] * 10] for way in (9, -9)
    ]
    peers = Peer(), Peer()
    for step in range(1, STEPS + MAX_DELAY + 1):
        for number, peer in enumerate(peers):
            arrived = max(step - dice.randint(2, MAX_DELAY), len(peer.known[1 - number]))
            peer.known[number], peer.known[1 - number] = played[number][:step], played[1 - number][:arrived]
            peer.advance_to(min(step, STEPS))

    referee = Peer()
    referee.known = played
    referee.advance_to(STEPS)
    print("with no delay:", referee.world.state_hash())
    for number, peer in enumerate(peers):
        print(f"peer {number}:       ", peer.world.state_hash(), f"after repeating {peer.repeated} steps")
        assert peer.repeated and peer.world.state_hash() == referee.world.state_hash()


if __name__ == "__main__":
    main()
