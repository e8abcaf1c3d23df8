import copy
import json

from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from nodeagent.config.explain import explain
from nodeagent.config.fields import FIELDS, FLAGS
from nodeagent.config.load import load
from nodeagent.config.merge import merge_patch
from nodeagent.model.problem import Refusal

seeded = settings(
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=40,
    suppress_health_check=[HealthCheck.function_scoped_fixture, HealthCheck.too_slow],
)
keys = st.sampled_from("abc")
trees = st.recursive(
    st.none() | st.integers(0, 2) | st.lists(st.none(), max_size=1),
    lambda inner: st.dictionaries(keys, inner),
    max_leaves=6,
)
layers = st.fixed_dictionaries(
    {},
    optional={
        "maxPods": st.none() | st.integers(0, 3),
        "clusterDNS": st.none() | st.lists(st.sampled_from(["::1", "::2"]), max_size=2),
        "kubeReserved": st.none()
        | st.dictionaries(st.sampled_from(["cpu", "pid"]), st.none() | st.sampled_from("12")),
    },
)
ODD_VALUES = [None, True, -1, 0, 0.5, 2**70, "", "x\0", "-1s", "1e99%", [], [None], [{}], {}, {"cpu": None}]


def as_yaml(layer):
    return "\n".join(f"{key}: {json.dumps(value)}" for key, value in layer.items())


@seeded
@given(trees, trees)
def test_a_patch_applied_twice_changes_nothing_more_and_spares_its_inputs(target, patch):
    before = copy.deepcopy((target, patch))
    once = merge_patch(target, patch)
    assert merge_patch(once, patch) == once
    assert (target, patch) == before


@seeded
@given(st.lists(layers, min_size=3, max_size=3))
def test_the_last_drop_in_to_mention_a_value_decides_it(files, stack):
    config = load(files({f"{n}.conf": as_yaml(layer) for n, layer in enumerate(stack)}))
    shown = config.configz["kubeletconfig"]

    def last(name):
        return next(((n, layer[name]) for n, layer in [*enumerate(stack)][::-1] if name in layer), (0, None))

    reserved = {}
    for layer in stack:
        given = layer.get("kubeReserved", {})
        reserved = {} if given is None else reserved | given
    index, max_pods = last("maxPods")
    assert shown["maxPods"] == (max_pods or 110)
    assert config.origin("maxPods") == (
        f"d/{index}.conf:{3 + [*stack[index]].index('maxPods')}" if max_pods else "default"
    )
    assert shown.get("clusterDNS") == (last("clusterDNS")[1] or None)
    assert shown.get("kubeReserved", {}) == {key: value for key, value in reserved.items() if value}


def assert_loads_or_names(argv, place):
    try:
        config = load(argv)
    except Refusal as refusal:
        assert place in str(refusal) or "--kubeconfig" in str(refusal)
    else:
        assert json.dumps(
            [config.configz, [entry.value for entry in explain(config.values)]], allow_nan=False
        )


@settings(seeded, max_examples=100)
@given(st.sampled_from([f for f in FIELDS.values() if not f.flag_only]), st.sampled_from(ODD_VALUES))
def test_any_value_in_any_field_loads_or_is_refused_by_line(files, field, value):
    for key in reversed(field.path):
        value = {key: value}
    assert_loads_or_names(files(as_yaml(value)), "d/10.conf:3")


@seeded
@given(st.sampled_from(sorted(set(FLAGS) - {"--config", "--config-dir"})), st.text("01-=<:,;a%", max_size=5))
def test_any_text_for_any_flag_loads_or_is_refused_by_name(flag, text):
    assert_loads_or_names([f"{flag}={text}"], flag)
