"""Windows, and the pacing of their frames."""

__all__: list[str] = []
