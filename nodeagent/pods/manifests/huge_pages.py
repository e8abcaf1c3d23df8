"""The API's rules for requests of huge pages."""

from nodeagent.documents import KeyPath
from nodeagent.model.huge_pages import is_huge_pages, page_size_of
from nodeagent.model.pod import PodSpec, Resources
from nodeagent.model.quantity import parse_quantity, to_units
from nodeagent.pods.manifests.findings import Findings


def check_huge_pages(spec: PodSpec, findings: Findings) -> None:
    names: set[str] = set()
    for group, containers in (("initContainers", spec.init_containers), ("containers", spec.containers)):
        for index, container in enumerate(containers):
            _check(container.resources, set(), ("spec", group, index, "resources"), findings)
            names |= container.resources.requests.keys()
    if spec.resources:  # the pod's requests default to its containers'
        _check(spec.resources, names, ("spec", "resources"), findings)


def _check(resources: Resources, inherited: set[str], path: KeyPath, findings: Findings) -> None:
    asked = resources.limits | resources.requests
    for name in filter(is_huge_pages, asked):
        amount, limit, size = asked[name], resources.limits.get(name), page_size_of(name)
        place = (*path, "limits" if limit == amount else "requests", name)
        if size is None:
            findings.error(place, "does not name a page size", "Write one such as hugepages-2Mi.")
        elif limit is None or parse_quantity(limit) != parse_quantity(amount):
            findings.error(place, "huge pages need an equal limit", "Write them under limits alone.")
        elif to_units(amount) % size:
            remedy = f"Write a multiple of {name.partition('-')[2]}."
            findings.error(place, f"{amount} is not a whole number of pages", remedy)
        elif {"cpu", "memory"}.isdisjoint(inherited | asked.keys()):
            findings.error(place, "huge pages need cpu or memory beside them", "Add a request for either.")
