"""Surround sound into stereo, with the gains of ITU-R BS.775."""

from __future__ import annotations

import numpy as np

from serried.kernels.records import Array

_HALF_POWER = 0.5**0.5
_LEFT, _RIGHT, _MIDDLE = (_HALF_POWER, 0), (0, _HALF_POWER), (_HALF_POWER, _HALF_POWER)
# What each speaker gives to the left and to the right, in the order of the bits of a WAV's channel mask.
_GAINS = {
    "FL": (1, 0),
    "FR": (0, 1),
    "FC": _MIDDLE,
    "LFE": (0, 0),
    "BL": _LEFT,
    "BR": _RIGHT,
    "FLC": (1, 0),
    "FRC": (0, 1),
    "BC": (0.5, 0.5),
    "SL": _LEFT,
    "SR": _RIGHT,
    "TC": (0.5, 0.5),
    "TFL": _LEFT,
    "TFC": (0.5, 0.5),
    "TFR": _RIGHT,
    "TBL": _LEFT,
    "TBC": (0.5, 0.5),
    "TBR": _RIGHT,
}
# By number of channels. FLAC's order is also that of a WAV with no mask, and Opus has that of Vorbis.
FLAC_ORDERS = {
    3: "FL FR FC",
    4: "FL FR BL BR",
    5: "FL FR FC BL BR",
    6: "FL FR FC LFE BL BR",
    7: "FL FR FC LFE BC SL SR",
    8: "FL FR FC LFE BL BR SL SR",
}
VORBIS_ORDERS = {
    3: "FL FC FR",
    4: "FL FR BL BR",
    5: "FL FC FR BL BR",
    6: "FL FC FR BL BR LFE",
    7: "FL FC FR SL SR BC LFE",
    8: "FL FC FR SL SR BL BR LFE",
}


def order_in_mask(mask: int) -> str:
    return " ".join(speaker for bit, speaker in enumerate(_GAINS) if mask >> bit & 1)


def stereo_gains(order: str, channels: int) -> Array:
    """Of shape (channels, 2). Channels with no speaker share the middle."""
    known = [_GAINS[speaker] for speaker in order.split()[:channels]]
    others = channels - len(known)
    return np.array(known + [(_HALF_POWER / max(others, 1) ** 0.5,) * 2] * others, np.float32)
