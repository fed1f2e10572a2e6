"""Test signals, and meters for them."""

import numpy as np

import serried as sr

RATE = 48_000


def tone(hertz, seconds=1.0, level=0.5, rate=RATE, phase=0.0):
    return sr.Sound(level * np.sin(2 * np.pi * hertz * np.arange(round(seconds * rate)) / rate + phase), rate)


def steady(level=0.5, seconds=1.0):
    """What comes out is the gain, frame by frame."""
    return sr.Sound(np.full(round(seconds * RATE), level))


def amplitude(signal, hertz, rate=RATE):
    window = np.hanning(len(signal))
    return (
        2
        * abs((signal.T * window) @ np.exp(-2j * np.pi * hertz * np.arange(len(signal)) / rate))
        / window.sum()
    )


def sharpest_step(signal):
    return abs(np.diff(signal, axis=0, prepend=0)).max()


class Studio:
    def __init__(self, device=None, **settings):
        self.world, self.speakers = sr.World(), sr.Speakers(device, **settings)
        self.world.install(self.speakers)

    def play(self, sound, *components, **fields):
        return sr.Voice(self.world, self.world.spawn(sr.Audio(sound, **fields), *components))

    def hear(self, seconds):
        return self.speakers.record(self.world, seconds).samples

    def settled(self, seconds=0.2):
        self.hear(0.1)
        return self.hear(seconds)
