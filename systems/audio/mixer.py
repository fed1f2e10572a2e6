"""The world's side of the mixer. It never waits for the mixing thread, nor that thread for it."""

from __future__ import annotations

import numpy as np

from serried.kernels.primitives import LANES
from serried.kernels.records import Array, address_of, allocate
from serried.systems.audio.buses import MAX_BUSES
from serried.systems.audio.mixer_state import (
    BLOCK,
    ERA,
    FAREWELL,
    LANE_STRIDE,
    POSTED,
    SCORES,
    TAKEN,
    MixerState,
)
from serried.systems.audio.mixing import add_to_word, mix
from serried.systems.audio.playback import Score
from serried.systems.audio.recording import SampleOwner

_SCORES_BETWEEN_SWEEPS = 64


class Mixer:
    def __init__(self, rate: int, limit: int, knobs: Array, room: Array, echoes: Array) -> None:
        lengths = {
            "board": 16,
            "headings": SCORES,
            "cues": SCORES * limit,
            "claimed": limit,
            "channels": 2 * limit + 17,  # As many may be fading out as are cued.
            "strips": MAX_BUSES,
            "signals": MAX_BUSES * BLOCK,
            "batch": 1,
            "places": BLOCK,
            "windows": LANES * LANE_STRIDE,
            "later_windows": LANES * LANE_STRIDE,
            "frames": BLOCK,
            "sums": BLOCK,
            "master": 1,
            "pointer": 2,
        }
        arrays = {name: allocate(MixerState.kinds[name].kind, length) for name, length in lengths.items()}
        self.mixer_state = mixer_state = MixerState(
            rate=rate, limit=limit, knobs=knobs, room=room, echoes=echoes, **arrays
        )
        mixer_state.as_output = mixer_state.pointer.view(mixer_state.as_output.dtype)
        mixer_state.places["window"] = np.add.outer(np.arange(BLOCK), np.arange(LANES) * LANE_STRIDE)
        mixer_state.master["delivered"], mixer_state.master["limit"] = BLOCK, 1
        mixer_state.strips["gain"], mixer_state.strips["reverb"] = (
            knobs["volume"] * ~knobs["muted"],
            knobs["reverb"],
        )
        self._held: dict[SampleOwner, int] = {}  # With the number of the last score that each was in.

    def post(self, score: Score) -> bool:
        """False if the ring is full. Each score says everything, so a later one makes up for it."""
        mixer_state, taken, posted = (
            self.mixer_state,
            self._add(TAKEN, 0),
            int(self.mixer_state.board[POSTED]),
        )
        if posted - taken == SCORES:
            return False
        place = posted % SCORES
        self._held.update(dict.fromkeys(score.tapes, posted))
        mixer_state.cues[place * mixer_state.limit :][: len(score.cues)].view(np.uint8)[:] = score.cues.view(
            np.uint8
        )
        mixer_state.headings[place] = len(score.cues), mixer_state.board[ERA]
        self._add(POSTED, 1)
        if posted % _SCORES_BETWEEN_SWEEPS == 0:
            self.release_tapes()
        return True

    def release_tapes(self) -> None:
        """A channel gets a tape only from a score, so one that is in neither will not be read again."""
        if not self._held:
            return
        taken = self._add(TAKEN, 0)
        in_use = set(self.mixer_state.channels["recording"].tolist())
        self._held = {
            tape: last for tape, last in self._held.items() if last >= taken or tape.address in in_use
        }

    def fade_out(self, seconds: float) -> None:
        """All that has been posted so far."""
        self.mixer_state.board[FAREWELL] = round(seconds * self.mixer_state.rate / BLOCK)
        self._add(ERA, 1)

    def render(self, frames: int) -> Array:
        """Only while no device is mixing."""
        output = np.zeros((frames, 2), np.float32)
        mix(self.mixer_state, begin=address_of(output), end=frames)
        return output

    def _add(self, word: int, amount: int) -> int:
        return add_to_word(self.mixer_state, begin=word, end=amount)
