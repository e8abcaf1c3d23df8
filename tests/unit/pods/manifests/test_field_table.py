import runpy
from collections import defaultdict
from pathlib import Path

from msgspec import inspect

from nodeagent.model.pod import Container, EphemeralContainer, Metadata, PodSpec
from nodeagent.pods.manifests.fields import TYPES
from nodeagent.pods.manifests.scalars import scalar

ROOT = Path(__file__).parents[4]


def struct_in(kind):
    if isinstance(kind, inspect.VarTupleType):
        return struct_in(kind.item_type)
    if isinstance(kind, inspect.UnionType):
        return next(filter(None, map(struct_in, kind.types)), None)
    return kind if isinstance(kind, inspect.StructType) else None


def pair_up(type_name, struct, supported):
    """Gathers, for each class of the model, the supported fields of the API types that it stands for."""
    modelled = {field.encode_name: field.type for field in struct.fields}
    for name, field in TYPES[type_name].items():
        if field.fate in ("supported", "gate"):
            supported[struct.cls].add(name)
            if field.type in TYPES and name in modelled:
                pair_up(field.type, struct_in(modelled[name]), supported)


def test_a_field_is_supported_exactly_if_the_model_has_it():
    supported = defaultdict(set)
    pair_up("ObjectMeta", inspect.type_info(Metadata), supported)
    pair_up("PodSpec", inspect.type_info(PodSpec), supported)
    modelled = {cls: {field.encode_name for field in inspect.type_info(cls).fields} for cls in supported}
    for kind in (Container, EphemeralContainer):
        modelled[kind].remove("ownRestartPolicy")  # the part of restartPolicy that is behind a gate
    assert supported == modelled


def test_every_field_has_a_known_type_and_all_but_the_supported_say_why():
    for fields in TYPES.values():
        for field in fields.values():
            assert field.type in TYPES or scalar(field.type)
            assert field.note or (field.fate in ("supported", "inherited") and not field.static_fate)
            assert field.fate in ("supported", "inherited", "refused", "ignored", "gate")


def test_everything_inside_a_supported_field_has_a_fate_of_its_own():
    for fields in TYPES.values():
        for field in fields.values():
            if field.fate in ("supported", "gate"):
                assert all(inner.fate != "inherited" for inner in TYPES.get(field.type, {}).values())


def test_the_docs_page_is_current():
    page = runpy.run_path(str(ROOT / "scripts/pod_fields.py"))["page"]()
    advice = "run: python scripts/pod_fields.py > docs/pod-fields.md"
    assert (ROOT / "docs/pod-fields.md").read_text() == f"{page}\n", advice
