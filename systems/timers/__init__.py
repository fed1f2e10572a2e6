"""Counting steps."""

from serried.systems.timers.timers import Timer, TimerFired, Timers

__all__ = ["Timer", "TimerFired", "Timers"]
