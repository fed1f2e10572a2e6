"""The world's side of the mixer. It never waits for the mixing thread, nor that thread for it."""

from __future__ import annotations

import numpy as np

from serried.kernels.primitives import LANES
from serried.kernels.records import Array, address_of, allocate
from serried.systems.audio.buses import MAX_BUSES
from serried.systems.audio.desk import BLOCK, ERA, FAREWELL, LANE_STRIDE, POSTED, SCORES, TAKEN, Desk
from serried.systems.audio.mixing import add_to_word, mix
from serried.systems.audio.playback import Score
from serried.systems.audio.recording import Tape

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
        arrays = {name: allocate(Desk.kinds[name].kind, length) for name, length in lengths.items()}
        self.desk = desk = Desk(rate=rate, limit=limit, knobs=knobs, room=room, echoes=echoes, **arrays)
        desk.as_output = desk.pointer.view(desk.as_output.dtype)
        desk.places["window"] = np.add.outer(np.arange(BLOCK), np.arange(LANES) * LANE_STRIDE)
        desk.master["delivered"], desk.master["limit"] = BLOCK, 1
        desk.strips["gain"], desk.strips["reverb"] = knobs["volume"] * ~knobs["muted"], knobs["reverb"]
        self._held: dict[Tape, int] = {}  # With the number of the last score that each was in.

    def post(self, score: Score) -> bool:
        """False if the ring is full. Each score says everything, so a later one makes up for it."""
        desk, taken, posted = self.desk, self._add(TAKEN, 0), int(self.desk.board[POSTED])
        if posted - taken == SCORES:
            return False
        place = posted % SCORES
        self._held.update(dict.fromkeys(score.tapes, posted))
        desk.cues[place * desk.limit :][: len(score.cues)].view(np.uint8)[:] = score.cues.view(np.uint8)
        desk.headings[place] = len(score.cues), desk.board[ERA]
        self._add(POSTED, 1)
        if posted % _SCORES_BETWEEN_SWEEPS == 0:
            self.release_tapes()
        return True

    def release_tapes(self) -> None:
        """A channel gets a tape only from a score, so one that is in neither will not be read again."""
        if not self._held:
            return
        taken = self._add(TAKEN, 0)
        in_use = set(self.desk.channels["recording"].tolist())
        self._held = {
            tape: last for tape, last in self._held.items() if last >= taken or tape.address in in_use
        }

    def fade_out(self, seconds: float) -> None:
        """All that has been posted so far."""
        self.desk.board[FAREWELL] = round(seconds * self.desk.rate / BLOCK)
        self._add(ERA, 1)

    def render(self, frames: int) -> Array:
        """Only while no device is mixing."""
        output = np.zeros((frames, 2), np.float32)
        mix(self.desk, begin=address_of(output), end=frames)
        return output

    def _add(self, word: int, amount: int) -> int:
        return add_to_word(self.desk, begin=word, end=amount)
