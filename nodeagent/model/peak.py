"""What a pod's containers take together. A plain init container ends before the next container starts."""

from collections.abc import Iterable, Iterator, Mapping

# In the order that they start: what each takes, and whether it is a plain init container.
StartOrder = Iterable[tuple[Mapping[str, int], bool]]


def totals_at_each_start(containers: StartOrder) -> Iterator[dict[str, int]]:
    """Of the resources that the starting container takes."""
    running: dict[str, int] = {}
    for amounts, is_init in containers:
        totals = {name: running.get(name, 0) + amount for name, amount in amounts.items()}
        yield totals
        if not is_init:
            running |= totals


def peak_of(containers: StartOrder) -> dict[str, int]:
    """The most that runs at once, without zeros."""
    peak: dict[str, int] = {}
    for totals in totals_at_each_start(containers):
        peak |= {name: total for name, total in totals.items() if total > peak.get(name, 0)}
    return peak
