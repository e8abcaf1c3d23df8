"""Which growth goes on after the recording. A month magnifies it, so only a steady one counts."""

from collections.abc import Sequence

PARTS = 4


def steady_growth(points: Sequence[tuple[float, float]], noise: float) -> float:
    """Bytes a second; 0 unless the lowest figure rises by more than `noise` in each quarter.

    So a single jump is no growth, nor is a file that comes and goes. One that varies counts at its slowest.
    """
    if len(points) < PARTS or (span := points[-1][0] - points[0][0]) <= 0:
        return 0
    floors: dict[int, tuple[float, float]] = {}
    for at, value in points:
        part = min(int((at - points[0][0]) / span * PARTS), PARTS - 1)
        floors[part] = min(floors.get(part, (value, at)), (value, at))
    if floors.keys() != set(range(PARTS)):
        return 0
    rises = [floors[part][0] - floors[part - 1][0] for part in range(1, PARTS)]
    overall = sum(rises) / (floors[PARTS - 1][1] - floors[0][1])
    if min(rises) <= noise:
        return 0
    return overall if 2 * min(rises) >= max(rises) else min(rises) * PARTS / span
