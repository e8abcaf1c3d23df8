"""A container's variables."""

from tests.support.parity.generate import downward, objects

_NAMES = (
    "A",
    "B",
    "plain",
    "lower.dotted-name",
    "1 odd:name!",
    "HOME",
    "HOSTNAME",
    "KUBERNETES_SERVICE_HOST",
)
TEXTS = (
    "text",
    "",
    "two\nlines = ☃",
    "$(A)",
    "$(B)/$(plain)/$(UNKNOWN)",
    "$$(A) $$$(A) $A $ $$",
    "$(A $() $(A$(B))",
    "$(KUBERNETES_SERVICE_PORT) $(DB_SERVICE_PORT) $(PATH)",
)


def variables(draft):
    """A name may come twice."""
    return [{"name": draft.choice(_NAMES)} | _value(draft) for _ in range(draft.randint(1, 6))]


def sources(draft):
    return [_source(draft) | draft.some(0.5, prefix=("P_", "p.", "9")) for _ in range(draft.randint(1, 2))]


def _value(draft):
    if draft.chance(0.5):
        return draft.some(0.95, value=TEXTS)
    source = draft.pick(
        lambda: downward.field(draft, downward.IN_VARIABLES),
        lambda: downward.resource(draft, named=draft.chance(0.3)),
        lambda: {"configMapKeyRef": _key(draft, objects.config_map)},
        lambda: {"secretKeyRef": _key(draft, objects.secret)},
    )
    return {"valueFrom": source()}


def _key(draft, make):
    found = reference(draft, make)
    return found | {"key": draft.choice(objects.KEYS + (objects.ABSENT, "blob") * found.get("optional", 0))}


def _source(draft):
    field, make = draft.pick(("configMapRef", objects.config_map), ("secretRef", objects.secret))
    return {field: reference(draft, make)}


def reference(draft, make, field="name"):
    if draft.chance(0.1):
        return {field: objects.ABSENT, "optional": True}
    return {field: make(draft)} | draft.some(0.3, optional=(True, False))
