"""Actions: a foreman's is to give orders, and his workers' is to build."""

import serried as sr
from serried import things

ORDER, BUILD = 0, 1


@sr.component
class Worker:
    """An actor that takes orders."""


@sr.component
class Hut:
    """What is built."""


def carry_out(world: sr.World, reports: sr.Inbox[things.Acted]) -> None:
    """An action is only a number, a wait and a report. What it does is up to the game."""
    for report in reports:
        if report.outcome != things.Outcome.DONE:
            continue
        if report.action == ORDER:
            workers = world.query(Worker).ids()
            idlest = workers[world.read(workers, things.Actor).queued.argmin()]
            world.send(things.Command(BUILD, point=report.point), to=idlest)
        else:
            world.spawn(Hut, sr.Transform(report.point))


def main() -> None:
    world = sr.World()
    world.install(things.Things())
    world.add_system(carry_out)
    foreman = world.spawn(things.Actor, things.Interactor(ORDER, duration=0.5))
    workers = world.spawn_batch(2, Worker, things.Actor)
    world.spawn_batch(2, things.Interactor(BUILD, duration=3, cooldown=1), sr.Parent(workers))  # Hammers.
    names = {foreman: "The foreman", workers[0]: "Ada", workers[1]: "Bram"}

    def tell(report: things.Acted) -> None:
        job = f"{('an order', 'a hut')[report.action]} for x = {report.point[0]:.0f}"
        print(f"{world.resource(sr.Time).elapsed:4.1f} s  {names[report.to]}: {job}, {report.outcome.name}")

    world.subscribe(things.Acted, tell)
    for x in 0, 5, 10, 15:  # They wait in his queue.
        world.send(things.Command(ORDER, point=(x, 0, 0)), to=foreman)
    for step in range(600):
        if step == 300:
            world.send(things.Cancel(), to=workers[1])
        world.step()
    print(world.query(Hut).count(), "huts stand")


if __name__ == "__main__":
    main()
