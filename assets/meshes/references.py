"""The files that a model names."""

from __future__ import annotations

import re
from pathlib import Path

from serried.assets.packages import beside
from serried.ecs.errors import InvalidValue

MAX_BYTES = 1 << 30


def referred_to(model: Path, name: str, folder: str = "") -> Path:
    """Looked for from `folder` within the model's, then from the model's, and then by its last part alone,
    since exporters write paths from their own machines.
    """
    name = name.strip('"')
    last = re.split(r"[/\\:]", name)[-1]
    outcomes: list[Path | InvalidValue] = []
    for reference in dict.fromkeys([folder + name, name, folder + last, last]):
        try:
            outcomes.append(path := beside(model, reference))
        except InvalidValue as refusal:
            outcomes.append(refusal)
        else:
            if path.is_file():
                return path
    if isinstance(outcomes[0], InvalidValue):
        raise outcomes[0]
    return outcomes[0]
