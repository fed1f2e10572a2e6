"""Sound. It plays in the tables by the world's clock, and a mixer follows them by the device's.

Each step `playback` and `cues` advance the `Audio` columns and write a score. `mixer` passes it through a
ring to the kernel in `mixing`, which `device` has miniaudio call. `mixer_state` is their shared memory.
"""

from serried.systems.audio.buses import Bus
from serried.systems.audio.components import Audio, Listener
from serried.systems.audio.sound import Sound
from serried.systems.audio.speakers import Speakers
from serried.systems.audio.voice import Voice

__all__ = ["Audio", "Bus", "Listener", "Sound", "Speakers", "Voice"]
