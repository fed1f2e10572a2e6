import serried as sr


def begun(state=None, **settings):
    """A headless game after its first tick, and its area."""
    game = sr.Game(headless=True, **settings)
    game.set_area(state or sr.AreaState())
    game.tick()
    return game, game.current_area


def ticks(game, count):
    for _ in range(count):
        game.tick()


class Diary:
    """Writes each callback in a log, and then does what it was told to at that point."""

    def __init__(self, log, name, **acts):
        self.log, self.name, self.acts = log, name, acts

    def note(self, word, detail=""):
        self.log.append(f"{self.game.ticks} {self.name} {word}{detail}")
        self.acts.pop(word, lambda state: None)(self)

    def on_create(self, owner):
        self.note("create")

    def on_timer(self, index):
        self.note("timer", index)

    def on_step(self):
        self.note("step")

    def on_draw(self, graphics):
        self.note("draw")

    def on_destroy(self):
        self.note("destroy")


class Place(Diary, sr.AreaState):
    pass


class Thing(Diary, sr.EntityState):
    tags = ("thing",)


def thing_at(area, position, mask=None, **properties):
    entity = area.create_entity(sr.EntityState(), position)
    entity.mask = mask
    for name, value in properties.items():
        setattr(entity, name, value)
    return entity
