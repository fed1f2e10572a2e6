"""Heat that spreads over a floor, and warms what stands on it: a feature written outside the engine.

It imports only `serried`, and has what the engine's own features have: a component, a kernel on all threads,
state in saves, and a hook.
"""

import numpy as np

import serried as sr

from .diffusion import Floor, diffuse

__all__ = ["Heat", "Stove", "Thermometer"]


@sr.component(requires=(sr.Transform,))
class Stove:
    """Holds its cell at a temperature."""

    degrees: sr.f32 = 200.0


@sr.component(requires=(sr.Transform,))
class Thermometer:
    degrees: sr.f32 = 0.0


class Heat:
    """The plugin. The floor has a cell for each metre of x and z, from 0 to `size`."""

    def __init__(self, size: int, diffusivity: float = 5.0) -> None:
        self.degrees, self.diffusivity = np.zeros((size, size), np.float32), diffusivity
        self._floor = Floor(size=size, after=np.zeros(size * size, np.float32))

    def install(self, world: sr.World) -> None:
        world.set_resource(self)
        world.add_system(self.spread_heat)
        world.on_remove(Stove, self._put_out)

    def _cells(self, positions: np.ndarray) -> tuple[np.ndarray, ...]:
        return tuple(positions[:, [2, 0]].clip(0, len(self.degrees) - 1).astype(int).T)

    def spread_heat(self, world: sr.World, time: sr.Time) -> None:
        for transform, stove in world.query(sr.Read[sr.Transform], sr.Read[Stove]):
            np.maximum.at(self.degrees, self._cells(transform.position), stove.degrees)
        # Past a quarter, the explicit method would oscillate.
        self._floor.update(before=self.degrees.reshape(-1), rate=min(self.diffusivity * time.dt, 0.25))
        world.thread_pool.run(diffuse, self._floor, end=len(self.degrees), grain=16)
        self.degrees[:] = self._floor.after.reshape(self.degrees.shape)
        for transform, thermometer in world.query(sr.Read[sr.Transform], Thermometer):
            thermometer.degrees = self.degrees[self._cells(transform.position)]

    def _put_out(self, world: sr.World, ids: np.ndarray) -> None:
        self.degrees[self._cells(world.read(ids, sr.Transform).position)] = 0

    def save_state(self) -> dict[str, np.ndarray]:
        return {"degrees": self.degrees}

    def load_state(self, state: dict[str, np.ndarray]) -> None:
        if state and state["degrees"].shape != self.degrees.shape:
            raise ValueError("its floor has another size")
        self.degrees[:] = state.get("degrees", 0)
