"""Quantities as a reader wants them."""


def duration(seconds: float) -> str:
    """Three figures and a unit, such as '3.61 ms'."""
    for unit, scale in (("s", 1.0), ("ms", 1e-3), ("µs", 1e-6)):
        if seconds >= scale:
            return f"{figure(seconds / scale)} {unit}"
    return f"{figure(seconds / 1e-9)} ns"


def count(number: int) -> str:
    """A round number in short, such as '100k'; any other in full."""
    for suffix, scale in (("M", 1_000_000), ("k", 1000)):
        if number % scale == 0:
            return f"{number // scale}{suffix}"
    return f"{number:,}"


def memory(size_bytes: float) -> str:
    return f"{size_bytes / 1e6:,.0f} MB"


def figure(value: float) -> str:
    """Three significant figures, or every digit of a large number."""
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"
