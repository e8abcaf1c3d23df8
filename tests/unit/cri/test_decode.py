import json

import pytest

from nodeagent.cri import api_pb2 as pb
from nodeagent.cri import decode, verbose
from nodeagent.cri.state import ContainerUser
from nodeagent.cri.usage import ContainerUsage, FilesystemUsage, MemoryUsage, SandboxUsage, SwapUsage

ZERO = {"value": 0}


def info(config, runtime_config=None, **status):
    text = config if isinstance(config, str) else json.dumps(config)
    response = pb.StatusResponse(info={"config": text}, **status)
    return decode.runtime_info(pb.VersionResponse(), response, runtime_config or pb.RuntimeConfigResponse())


def with_options(options):
    runtimes = {"other": {"options": {"SystemdCgroup": True}}, "runc": {"options": options}}
    return {"containerd": {"defaultRuntimeName": "runc", "runtimes": runtimes}}


@pytest.mark.parametrize(
    ("config", "driver"),
    [
        (with_options({"SystemdCgroup": True}), "systemd"),
        (with_options({"SystemdCgroup": False}), "cgroupfs"),
        (with_options(None), "cgroupfs"),
        ({"containerd": {"runtimes": None}}, ""),
        ({"containerd": 7}, ""),
        ("not JSON", ""),
    ],
)
def test_cgroup_driver_comes_from_the_default_runtimes_options(config, driver):
    assert info(config).cgroup_driver == driver


def test_runtime_config_outranks_the_options():
    said = pb.RuntimeConfigResponse(linux={"cgroup_driver": pb.CGROUPFS})
    assert info(with_options({"SystemdCgroup": True}), said).cgroup_driver == "cgroupfs"


def test_conditions_and_the_default_handlers_features_are_read():
    conditions = [{"type": "NetworkReady", "message": "no CNI"}, {"type": "RuntimeReady", "status": True}]
    able = {"recursive_read_only_mounts": True}
    found = info({}, status={"conditions": conditions}, runtime_handlers=[{"name": "kata", "features": able}])
    assert (found.ready, found.network_ready, found.network_message) == (True, False, "no CNI")
    assert not found.recursive_read_only_mounts
    assert info({}, runtime_handlers=[{"features": able}]).recursive_read_only_mounts


def test_image_id_is_preferred_where_a_runtime_fills_it():
    assert decode.container(pb.Container(image_ref="sha256:1"), None).image_id == "sha256:1"
    assert (
        decode.container(pb.Container(image_ref="a@sha256:2", image_id="sha256:1"), None).image_id
        == "sha256:1"
    )


def test_root_differs_from_no_user():
    assert decode.image(pb.Image(uid=ZERO)).uid == 0
    assert decode.image(pb.Image()).uid is None
    details = verbose.Details()
    assert decode.container_status(pb.ContainerStatus(user={"linux": {}}), details).user == ContainerUser(
        0, 0
    )
    assert decode.container_status(pb.ContainerStatus(), details).user is None


def test_zeroed_or_absent_figures_are_not_reported():
    stats = pb.ContainerStats(
        cpu={"timestamp": 5, "usage_core_nano_seconds": ZERO},
        memory={"timestamp": 5, "working_set_bytes": ZERO, "usage_bytes": ZERO},
        swap={"timestamp": 5},
        writable_layer={"fs_id": {"mountpoint": "/m"}, "used_bytes": ZERO, "inodes_used": ZERO},
    )
    assert decode.container_usage(stats) == ContainerUsage("", writable_layer=FilesystemUsage(0, "/m"))
    assert decode.sandbox_usage(pb.PodSandboxStats()) == SandboxUsage("")


def test_measured_zeros_are_kept():
    memory = {
        "timestamp": 5,
        "working_set_bytes": ZERO,
        "usage_bytes": {"value": 9},
        "major_page_faults": ZERO,
    }
    stats = pb.ContainerStats(
        memory=memory | {"available_bytes": ZERO}, swap={"timestamp": 5, "swap_usage_bytes": ZERO}
    )
    usage = decode.container_usage(stats)
    assert (usage.memory, usage.swap) == (MemoryUsage(5, 0, usage=9, major_page_faults=0), SwapUsage(5, 0))
