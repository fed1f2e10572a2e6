"""Telling a map from other files, and which editor made it."""

from __future__ import annotations

import os
import re

from serried.ecs.files import PathLike
from serried.levels.maps.document import MapDocument, MapOptions
from serried.levels.maps.ldtk import LdtkReader
from serried.levels.maps.sources import MapFiles, MapMistake, reading
from serried.levels.maps.tiled import TiledReader

_ENDING = re.compile(r"\.(tm[xj]|ts[xj]|ldtkl?|json)$", re.IGNORECASE)


def is_map(path: PathLike) -> bool:
    """Or a part of one, which then gets an error that says so."""
    return isinstance(path, str | os.PathLike) and bool(_ENDING.search(os.fsdecode(path)))


def read_map(path: PathLike, options: MapOptions) -> MapDocument:
    source = os.fsdecode(path)
    files = MapFiles(source, options.project)
    root = files.document(source)
    if "layerInstances" in root:
        raise MapMistake(
            f"{source} is one level of an LDtk project. Load the .ldtk file, and name it in `levels`"
        )
    with reading(source, root):
        is_ldtk = "defs" in root or source.lower().endswith(".ldtk")
        document = (LdtkReader if is_ldtk else TiledReader)(source, files, options).read()
    document.files = files.all()
    return document
