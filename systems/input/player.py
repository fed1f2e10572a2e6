"""Someone at the controls."""

from serried.ecs import NO_ENTITY, EntityId, component, field, i32, vec4
from serried.systems.input.devices import MAX_GAMEPADS


@component
class Player:
    """Ties devices, a camera, its viewport and a controlled entity together. `Input.of` reads the devices,
    and the `Cameras` plugin gives the camera its viewport and points its rig at `controlled`.
    """

    number: i32 = 0  # Lower is seated first.
    keyboard: bool = True  # With the mouse.
    gamepad: i32 = field(-1, min=-1, max=MAX_GAMEPADS - 1)  # -1 is none.
    scheme: str = ""  # An action "scheme/name" takes the place of "name", so that two can share a keyboard.
    camera: EntityId = NO_ENTITY
    controlled: EntityId = NO_ENTITY
    window: i32 = 0
    viewport: vec4 = field((0.0, 0.0, 0.0, 0.0), min=0, max=1)  # With no width, an even share of the window.
