"""Doing something `rate` times a second, whatever the step. Both serve columns and compiled code."""

from typing import Any

import numpy as np

from serried.systems.things.actions import ROUNDING

_MOST_IN_A_STEP = 10_000


def beats_of(wait: Any, rate: Any, dt: float) -> Any:
    """How many times something that is next due after `wait` falls due in this step. A NaN gives none."""
    return np.fmin(np.fmax(np.ceil((dt - ROUNDING - wait) * rate), 0.0), _MOST_IN_A_STEP)


def rewound(wait: Any, beats: Any, rate: Any, dt: float) -> Any:
    """The wait after a step in which so many beats were used."""
    return np.fmax(wait + beats / np.fmax(rate, 1e-9) - dt, 0.0)
