"""Fields that move toward a value over time."""

from serried.systems.tweens.components import TweenFinished
from serried.systems.tweens.easing import Ease
from serried.systems.tweens.plugin import Tweens
from serried.systems.tweens.starting import Tween, TweenOptions, tween

__all__ = ["Ease", "Tween", "TweenFinished", "TweenOptions", "Tweens", "tween"]
