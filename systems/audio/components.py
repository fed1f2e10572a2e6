"""What plays, and who listens."""

from serried.ecs import component, f32, f64, field
from serried.systems.audio.sound import LOUDEST, Sound

LOWEST_PITCH, HIGHEST_PITCH = 1 / 64, 16.0
HIGHEST_CUTOFF = 20_000.0


@component
class Audio:
    """A sound on an entity. Its fields advance by the world's clock, whatever the device does.

    At its end `playing` is cleared and `time` goes back to 0, or with `despawn` the entity goes.
    """

    sound: Sound | str | None = None
    volume: f32 = field(1.0, min=0, max=LOUDEST)
    pitch: f32 = field(1.0, min=LOWEST_PITCH, max=HIGHEST_PITCH)  # 2 is an octave up, and twice as fast.
    loop: bool = False
    playing: bool = True
    despawn: bool = False
    time: f64 = field(0.0, min=0)  # Seconds into the sound. Assign to it to seek.
    bus: str = "effects"
    pan: f32 = field(0.0, min=-1, max=1)
    low_pass: f32 = field(0.0, min=0, max=HIGHEST_CUTOFF)  # Hertz; 0 is off.
    high_pass: f32 = field(0.0, min=0, max=HIGHEST_CUTOFF)
    reverb: f32 = field(0.0, min=0, max=1)
    # A share of the volume, which reaches `fade_to` as `fade_seconds` runs out. Reaching 0 ends the sound.
    fade: f32 = field(1.0, min=0, max=1)
    fade_to: f32 = field(1.0, min=0, max=1)
    fade_seconds: f64 = field(0.0, min=0)
    positional: bool = False
    near: f32 = field(1.0, min=0.001)  # Within this distance it is at full volume.
    far: f32 = field(100.0, min=0.001)  # From this distance it is silent.
    rolloff: f32 = field(1.0, min=0)


@component
class Listener:
    """Positional sounds are heard from the nearest entity with one. Its +x is to the right."""
