"""Navigation meshes. `sr.ai` exports them, with the agents that walk on them.

`changes` finds the `tiles` whose static shapes differ. For each, `rasterise` fills a `heightfield`, `floors`
finds where an agent fits, and `trapezoids` covers that with polygons. `portals` joins them into a `graph`,
over which `search` finds a corridor and `funnel` a straight path.
"""

__all__: list[str] = []
