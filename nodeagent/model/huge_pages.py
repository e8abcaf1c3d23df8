"""The API's names for huge pages: the resources hugepages-SIZE, and the emptyDir media."""

from nodeagent.model.quantity import binary_quantity, parse_quantity

RESOURCE_PREFIX = "hugepages-"
MEDIUM = "HugePages"  # of the one size that the pod requests; HugePages-SIZE names one


def is_huge_pages(resource: str) -> bool:
    return resource.startswith(RESOURCE_PREFIX)


def is_huge_pages_medium(medium: str) -> bool:
    return medium.partition("-")[0] == MEDIUM


def huge_pages_resource(page_size: int) -> str:
    return RESOURCE_PREFIX + binary_quantity(page_size)


def page_size_of(name: str) -> int | None:
    """In bytes, from the SIZE of a resource or medium. None if that is no size."""
    try:
        size = parse_quantity(name.partition("-")[2])
    except ValueError:
        return None
    return int(size) if size > 0 and size.denominator == 1 else None
