"""What a level leaves on its entities, beside the components that it names."""

from typing import Any

from serried.ecs import component, field


@component
class Identity:
    """The name and the type from a level's header. A prefab that code spawns has a type and no name."""

    name: str = ""
    type: str = ""


@component
class Properties:
    """The components that a file names and no code defines, as `{component: {key: text}}`."""

    components: dict[str, Any] = field()
