"""The names of huge pages: the resources hugepages-SIZE, the emptyDir media, and the kernel's folders."""

import re
from collections.abc import Iterable

from nodeagent.model.quantity import binary_quantity, parse_quantity

RESOURCE_PREFIX = "hugepages-"
MEDIUM = "HugePages"  # of the one size that the pod requests; HugePages-SIZE names one


def is_huge_pages(resource: str) -> bool:
    return resource.startswith(RESOURCE_PREFIX)


def is_huge_pages_medium(medium: str) -> bool:
    return medium.partition("-")[0] == MEDIUM


def huge_pages_resource(page_size: int) -> str:
    return RESOURCE_PREFIX + binary_quantity(page_size)


def page_folders(names: Iterable[str]) -> dict[int, str]:
    """Those that sysfs has for a page size, by that size in bytes, smallest first."""
    found = (re.fullmatch(r"hugepages-(\d+)kB", name) for name in names)
    return dict(sorted((int(each[1]) << 10, each[0]) for each in found if each))


def page_size_of(name: str) -> int | None:
    """In bytes, from the SIZE of a resource or medium. None if that is no size."""
    try:
        size = parse_quantity(name.partition("-")[2])
    except ValueError:
        return None
    return int(size) if size > 0 and size.denominator == 1 else None
