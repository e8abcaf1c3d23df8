"""Strategic merge patches. What is given is never changed, and the result shares parts with it."""

from nodeagent.cluster.api.errors import error_for
from nodeagent.cluster.api.seam import Json

# Of the lists that a node, or a test, patches. Any other is replaced whole.
_MERGE_KEYS = {
    "conditions": "type",
    "addresses": "type",
    "podIPs": "ip",
    "hostIPs": "ip",
    "ownerReferences": "uid",
    "containers": "name",
    "initContainers": "name",
    "ephemeralContainers": "name",
}
_ORDER = "$setElementOrder/"


def patched(stored: Json, patch: Json) -> Json:
    result = dict(stored)
    for field, change in patch.items():
        old = stored.get(field)
        if field.startswith(_ORDER):
            continue
        if change is None:
            result.pop(field, None)
        elif isinstance(change, dict):
            result[field] = patched(old if isinstance(old, dict) else {}, change)
        elif isinstance(change, list) and field in _MERGE_KEYS:
            result[field] = _merged(old or [], change, _MERGE_KEYS[field], patch.get(_ORDER + field))
        else:
            result[field] = change
    return result


def _merged(stored: list[Json], changes: list[Json], key: str, order: list[Json] | None) -> list[Json]:
    if any(change.get("$patch") == "replace" for change in changes):
        return [change for change in changes if "$patch" not in change]
    rank = {each[key]: index for index, each in enumerate(order or ())}
    places = [rank.get(change[key], -1) for change in changes if "$patch" not in change]
    if order and (-1 in places or places != sorted(places)):
        raise error_for(
            500, f"The order in patch list: {changes} doesn't match $setElementOrder list: {order}"
        )
    merged = list(stored)
    for change in changes:
        place = next((index for index, each in enumerate(merged) if each[key] == change[key]), None)
        if change.get("$patch") == "delete":
            merged = [each for each in merged if each[key] != change[key]]
        elif place is None:
            merged.append(patched({}, change))
        else:
            merged[place] = patched(merged[place], change)
    return sorted(merged, key=lambda each: rank.get(each[key], -1))
