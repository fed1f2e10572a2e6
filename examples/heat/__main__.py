"""A stove warms a row of thermometers."""

import serried as sr

from . import Heat, Stove, Thermometer

world = sr.World()
world.install(Heat(64))
world.spawn(sr.Transform((32, 0, 32)), Stove)
row = world.spawn_batch(5, sr.Transform([(32 + 3 * at, 0, 32) for at in range(1, 6)]), Thermometer)
for second in range(1, 6):
    for _ in range(60):
        world.step()
    print(f"{second} s:", *(f"{each:5.1f} C" for each in world.read(row, Thermometer).degrees))
