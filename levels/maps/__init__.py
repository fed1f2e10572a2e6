"""Reading the maps of Tiled and LDtk.

`tiled` and `ldtk` each make a `document`, which `drafting` turns into a draft like that of any other level.
"""

from serried.levels.maps.document import MapObject, MapOptions

__all__ = ["MapObject", "MapOptions"]
