"""The client against a scripted server: what real containerd does only rarely, or only in some versions."""

import asyncio
import json
import socket
from collections import defaultdict

import grpc
import psutil
import pytest
from google.protobuf.message_factory import GetMessageClass
from prometheus_client import CollectorRegistry

from nodeagent.cri import api_pb2 as pb
from nodeagent.cri import client as client_module
from nodeagent.cri import lingering, watch
from nodeagent.cri.client import CriRuntime
from nodeagent.cri.connection import target
from nodeagent.cri.errors import RuntimeFailure, RuntimeNotFound, TimedOut, Unavailable, Unimplemented
from nodeagent.cri.metrics import OPERATIONS
from nodeagent.cri.requests import ContainerConfig, LinuxResources, SandboxConfig
from nodeagent.cri.state import Change, Transition
from tests.support.sim import until

Code = grpc.StatusCode
EVERYTHING = {Change("pods"), Change("images"), Change("runtime")}


class Scripted:
    """`answers[method]` is a message, raw bytes, a (code, text) pair, or an async function that gives one."""

    def __init__(self, path):
        self.path, self.answers = str(path), {}
        self.requests, self.deadlines = defaultdict(list), {}

    async def start(self):
        self.server = grpc.aio.server()
        for service in pb.DESCRIPTOR.services_by_name.values():
            handlers = {method.name: self._handler(method) for method in service.methods}
            self.server.add_generic_rpc_handlers(
                [grpc.method_handlers_generic_handler(service.full_name, handlers)]
            )
        self.server.add_insecure_port(target(self.path))
        await self.server.start()

    def _handler(self, method):
        async def handle(request, context):
            self.requests[method.name].append(request)
            self.deadlines[method.name] = context.time_remaining()
            answer = self.answers.get(method.name, (Code.UNIMPLEMENTED, "unknown method"))
            if callable(answer):
                answer = await answer(request)
            if isinstance(answer, tuple):
                await context.abort(*answer)
            return answer if isinstance(answer, bytes) else answer.SerializeToString()

        # On the wire a stream of one message is the same as a single answer.
        return grpc.unary_unary_rpc_method_handler(handle, GetMessageClass(method.input_type).FromString)


@pytest.fixture
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("cri")  # short, as a socket's path must be


@pytest.fixture
async def server(folder):
    server = Scripted(folder / "a 100%?#.sock")
    await server.start()
    yield server
    await server.server.stop(None)


@pytest.fixture
def registry():
    return CollectorRegistry()


@pytest.fixture
async def client(server, registry):
    async with CriRuntime(f"unix://{server.path}", "", 100, True, registry) as client:
        yield client


async def hang(request):
    await asyncio.Event().wait()


def leave_dead_socket(path):
    with socket.socket(socket.AF_UNIX) as dead:
        dead.bind(str(path))


@pytest.mark.parametrize(
    ("name", "prepare", "cause"),
    [
        ("sock", lambda path: None, "there is no such socket"),
        ("sock", leave_dead_socket, "connection refused"),
        ("sock", lambda path: path.touch(), "not a socket"),
        ("s" * 120, lambda path: None, "longer than 107 bytes"),
    ],
)
async def test_unreachable_runtime_is_named_with_the_cause(folder, registry, name, prepare, cause):
    prepare(folder / name)
    endpoint = f"unix://{folder / name}"
    async with CriRuntime(endpoint, "", 5, True, registry) as client:
        watching = asyncio.create_task(client.watch(lambda change: None))
        with pytest.raises(Unavailable, match=cause) as failure:
            await client.info()
        assert watching.cancel(), "watching must outlast an absent runtime"
    assert endpoint in str(failure.value)


@pytest.mark.parametrize("prefix", ["", "unix://", "unix:///"])
async def test_endpoint_may_be_a_bare_path_or_have_a_slash_too_many(server, registry, prefix):
    server.answers["ListImages"] = b""
    async with CriRuntime(prefix + server.path, "", 5, True, registry) as client:
        assert await client.images() == []


async def test_runtime_that_is_still_starting_is_unavailable(server, client):
    server.answers["Version"] = (Code.UNKNOWN, "server is not initialized yet")
    with pytest.raises(Unavailable, match="still starting"):
        await client.info()


CALLS = {
    "RunPodSandbox": lambda client: client.run_sandbox(SandboxConfig("p", "n", "u")),
    "CreateContainer": lambda c: c.create_container(
        "s", ContainerConfig("c", "i"), SandboxConfig("p", "n", "u")
    ),
    "StartContainer": lambda client: client.start_container("c"),
    "StopContainer": lambda client: client.stop_container("c", 1),
    "RemoveContainer": lambda client: client.remove_container("c"),
    "StopPodSandbox": lambda client: client.stop_sandbox("s"),
    "RemovePodSandbox": lambda client: client.remove_sandbox("s"),
    "RemoveImage": lambda client: client.remove_image("i"),
    "PullImage": lambda client: client.pull_image("i", None, None),
    "ExecSync": lambda client: client.exec("c", ["true"], 1),
    "ListPodSandboxStats": lambda client: client.all_sandbox_usage(5),
    "ContainerStatus": lambda client: client.container_status("c"),
    "PodSandboxStatus": lambda client: client.sandbox_status("s"),
}


async def test_unavailable_from_a_runtime_that_answers_is_a_failure_of_that_call(server, client):
    server.answers = dict.fromkeys(CALLS, (Code.UNAVAILABLE, "dial lazy.sock: refused")) | {"Version": b""}
    for method, call in CALLS.items():
        with pytest.raises(RuntimeFailure, match=r"^dial lazy") as failure:
            await call(client)
        assert type(failure.value) is RuntimeFailure, method
    server.answers["Version"] = (Code.UNAVAILABLE, "shutting down")
    with pytest.raises(Unavailable):
        await client.start_container("c")


async def test_a_lost_image_service_is_no_outage_which_callers_would_leave_untold(server, folder, registry):
    async with CriRuntime(f"unix://{server.path}", f"unix://{folder}/none", 100, True, registry) as client:
        with pytest.raises(RuntimeFailure, match="imageServiceEndpoint") as failure:
            await client.images()
    assert not isinstance(failure.value, Unavailable)


async def test_connection_that_is_lost_during_a_call_is_an_outage(server, client):
    server.answers = {"StartContainer": hang, "Version": b""}
    call = asyncio.create_task(client.start_container("c"))
    await until(lambda: server.requests["StartContainer"], within=5)
    await server.server.stop(None)
    with pytest.raises(Unavailable):
        await call


async def test_starts_in_a_burst_share_one_holder_of_the_connection(server, client, monkeypatch):
    def holders():
        return {child.pid for child in psutil.Process().children()} - others

    others = {child.pid for child in psutil.Process().children()}
    server.answers = {"StartContainer": b"", "ListImages": b""}
    monkeypatch.setattr(lingering, "SPARE_SECONDS", 600)
    await client.images()
    await client.start_container("a")
    (first,) = holders()
    monkeypatch.setattr(lingering, "SPARE_SECONDS", 0.01)
    await client.start_container("b")
    assert holders() == {first}
    await until(lambda: not holders(), within=5)


@pytest.mark.parametrize("method", [name for name in CALLS if name.startswith(("Stop", "Remove"))])
async def test_not_found_about_something_that_is_still_there_is_no_success(server, client, method):
    server.answers = {
        method: (Code.NOT_FOUND, "snapshot 7: not found"),
        "ListPodSandbox": pb.ListPodSandboxResponse(items=[{"id": "s"}]),
        "ListContainers": pb.ListContainersResponse(containers=[{"id": "c", "state": pb.CONTAINER_RUNNING}]),
        "ImageStatus": pb.ImageStatusResponse(image={"id": "i"}),
    }
    with pytest.raises(RuntimeFailure, match="snapshot 7"):
        await CALLS[method](client)
    server.answers |= dict.fromkeys(("ListPodSandbox", "ListContainers", "ImageStatus"), b"")
    await CALLS[method](client)


async def test_listed_container_is_not_taken_for_removed_when_its_status_fails(server, client):
    server.answers = {
        "ContainerStatus": (Code.NOT_FOUND, "failed to get image: not found"),
        "ListContainers": pb.ListContainersResponse(containers=[{"id": "c"}]),
    }
    with pytest.raises(RuntimeFailure) as failure:
        await client.container_status("c")
    assert not isinstance(failure.value, RuntimeNotFound)


async def test_listing_that_is_too_large_ends_where_ids_cannot_be_searched_for(server, client):
    async def sandboxes(request):
        if request.filter.id:
            return pb.ListPodSandboxResponse(items=[{"id": request.filter.id}])
        return Code.RESOURCE_EXHAUSTED, "trying to send message larger than max (99999999 vs. 16777216)"

    server.answers = {
        "ListPodSandbox": sandboxes,
        "PodSandboxStatus": (Code.UNKNOWN, "no such sandbox"),
        "ListContainers": pb.ListContainersResponse(containers=[{"id": "c", "pod_sandbox_id": "s"}]),
    }
    await client.containers()
    assert [sandbox.id for sandbox in await client.sandboxes()] == ["s"]
    assert len(server.requests["PodSandboxStatus"]) == 1


async def test_missing_version_call_means_cri_is_disabled(client):
    with pytest.raises(Unimplemented, match="disabled_plugins"):
        await client.info()


async def test_answer_that_does_not_parse_is_a_runtime_failure(server, client):
    server.answers["ListImages"] = b"\xff\xff\xff"
    with pytest.raises(RuntimeFailure, match="not valid CRI"):
        await client.images()


@pytest.mark.parametrize(
    "fields",
    [{"env": {"A": "\ud800"}}, {"args": ("\ud800",)}, {"resources": LinuxResources(memory_limit=1 << 70)}],
)
async def test_request_that_protobuf_cannot_hold_is_a_runtime_failure(client, fields):
    with pytest.raises(RuntimeFailure, match="cannot be put to the runtime"):
        await client.create_container("s", ContainerConfig("c", "i", **fields), SandboxConfig("p", "n", "u"))


async def test_vague_error_is_a_timeout_only_at_the_deadline(server, client, monkeypatch):
    server.answers["ListPodSandboxStats"] = (Code.UNKNOWN, "context deadline exceeded: unknown")
    with pytest.raises(RuntimeFailure) as failure:
        await client.all_sandbox_usage(5)
    assert type(failure.value) is RuntimeFailure
    monkeypatch.setattr("nodeagent.cri.connection._DEADLINE_DOUBT", 5)
    with pytest.raises(TimedOut):
        await client.all_sandbox_usage(5)


async def test_stats_that_come_at_the_deadline_are_a_timeout_but_other_answers_count(
    server, client, monkeypatch
):
    server.answers = {"ListContainerStats": b"", "ListImages": b""}
    monkeypatch.setattr("nodeagent.cri.connection._DEADLINE_DOUBT", 100)
    with pytest.raises(TimedOut):
        await client.container_usage(100)
    assert await client.images() == []


async def test_deadlines_leave_room_for_the_work(server, client):
    server.answers = dict.fromkeys(OPERATIONS, b"")
    await client.images()
    await client.stop_container("c", 300)
    await client.run_sandbox(SandboxConfig("p", "n", "u"))
    await client.pull_image("busybox", None, None)
    await client.exec("c", ["true"], 50)
    expected = {
        "ListImages": 100,
        "StopContainer": 400,
        "RunPodSandbox": 200,
        "PullImage": 3600,
        "ExecSync": 60,
    }
    assert server.deadlines == pytest.approx(expected, rel=0.02)


@pytest.mark.parametrize(("asked", "given"), [(0, 100), (5, 100), (500, 500)])
async def test_a_checkpoints_timeout_only_lengthens_the_deadline(server, client, asked, given):
    server.answers = {"CheckpointContainer": b""}
    await client.checkpoint_container("c", "/a.tar", asked)
    request = pb.CheckpointContainerRequest(container_id="c", location="/a.tar", timeout=given)
    assert server.requests["CheckpointContainer"] == [request]
    assert server.deadlines["CheckpointContainer"] == pytest.approx(given, rel=0.02)


async def test_pod_stats_are_always_asked_for_with_a_filter(server, client):
    server.answers["ListPodSandboxStats"] = b""
    await client.all_sandbox_usage(5)
    assert server.requests["ListPodSandboxStats"][0].HasField("filter")


async def test_images_use_their_own_endpoint(server, folder, registry):
    server.answers["ListImages"] = pb.ListImagesResponse(images=[pb.Image(id="sha256:1")])
    async with CriRuntime(f"unix://{folder}/absent", server.path, 5, True, registry) as client:
        assert [image.id for image in await client.images()] == ["sha256:1"]
        with pytest.raises(Unavailable):
            await client.containers()


async def test_calls_are_counted_under_the_kubelets_names(server, client, registry):
    server.answers["ListPodSandbox"] = b""
    await client.sandboxes()
    server.answers["ListPodSandbox"] = (Code.UNKNOWN, "no")
    with pytest.raises(RuntimeFailure):
        await client.sandboxes()
    values = [
        registry.get_sample_value(f"kubelet_runtime_operations_{name}", {"operation_type": "list_podsandbox"})
        for name in ("total", "errors_total", "duration_seconds_count")
    ]
    assert values == [2, 1, 2]


async def test_runtime_config_is_asked_for_again_only_after_an_upgrade(server, client):
    server.answers = {"Version": pb.VersionResponse(runtime_version="1.7.24"), "Status": b""}
    assert [(await client.info()).cgroup_driver for _ in range(2)] == ["", ""]
    assert len(server.requests["RuntimeConfig"]) == 1
    server.answers["Version"] = pb.VersionResponse(runtime_version="2.1.0")
    server.answers["RuntimeConfig"] = pb.RuntimeConfigResponse(linux=pb.LinuxRuntimeConfiguration())
    assert (await client.info()).cgroup_driver == "systemd"


async def test_unchanged_containers_are_the_same_objects_in_each_listing(server, client):
    def listing(*states):
        return pb.ListContainersResponse(
            containers=[pb.Container(id=str(n), state=s) for n, s in enumerate(states)]
        )

    server.answers["ListContainers"] = listing(pb.CONTAINER_RUNNING, pb.CONTAINER_RUNNING)
    before = await client.containers()
    server.answers["ListContainers"] = listing(pb.CONTAINER_RUNNING, pb.CONTAINER_EXITED)
    after = await client.containers()
    assert after[0] is before[0]
    assert after[1].state == "exited"


async def test_verbose_status_is_asked_for_once_and_forgotten_with_the_container(server, client):
    async def status(request):
        info = {"info": json.dumps({"pid": 42})} if request.verbose else {}
        return pb.ContainerStatusResponse(status=pb.ContainerStatus(state=pb.CONTAINER_RUNNING), info=info)

    server.answers = {"ContainerStatus": status, "ListContainers": b""}
    assert [(await client.container_status("c")).pid for _ in range(2)] == [42, 42]
    await client.containers()
    await client.container_status("c")
    assert [request.verbose for request in server.requests["ContainerStatus"]] == [True, False, True]


async def test_status_does_without_details_that_hang(server, client, monkeypatch):
    async def status(request):
        return await hang(request) if request.verbose else pb.PodSandboxStatusResponse(status={"id": "s"})

    monkeypatch.setattr(client_module, "VERBOSE_SECONDS", 0.05)
    server.answers["PodSandboxStatus"] = status
    found = await client.sandbox_status("s")
    assert (found.id, found.ready, found.pid) == ("s", True, 0)


async def test_watch_hints_at_loss_and_return_and_subscribes_again(server, client):
    hints = []
    watching = asyncio.create_task(client.watch(hints.append))
    await until(lambda: server.requests["GetContainerEvents"], within=5)  # and it is Unimplemented
    hints.clear()
    await server.server.stop(None)
    await until(lambda: set(hints) == EVERYTHING, within=5)
    hints.clear()
    server.answers["GetContainerEvents"] = pb.ContainerEventResponse(
        pod_sandbox_status={"labels": {"io.kubernetes.pod.uid": "u"}}
    )
    await server.start()
    await until(lambda: set(hints) == {*EVERYTHING, Change("pods", "u")}, within=5)
    watching.cancel()


@pytest.mark.parametrize(("labels", "uid"), [({"nodeagent.owner": "/k"}, "u"), ({}, "")])
async def test_removal_of_a_sandbox_hints_at_its_pod_if_that_is_an_agents(server, client, labels, uid):
    listed = {"id": "s", "metadata": {"uid": "u"}, "labels": labels}
    server.answers["ListPodSandbox"] = pb.ListPodSandboxResponse(items=[listed])
    server.answers["GetContainerEvents"] = pb.ContainerEventResponse(container_id="s")
    await client.sandboxes("u")
    hints = []
    watching = asyncio.create_task(client.watch(hints.append))
    await until(lambda: len(hints) > len(EVERYTHING), within=5)
    watching.cancel()
    assert hints[len(EVERYTHING)] == Change("pods", uid)


@pytest.mark.parametrize(("subject", "part"), [("s", "sandboxes"), ("c", "containers")])
@pytest.mark.parametrize(
    ("kind", "stage"), [(0, "created"), (1, "started"), (2, "stopped"), (3, None), (9, None)]
)
async def test_event_hints_at_what_it_names(server, client, subject, part, kind, stage):
    status = {"id": "s", "labels": {"io.kubernetes.pod.uid": "u"}}
    server.answers["GetContainerEvents"] = pb.ContainerEventResponse(
        container_id=subject, container_event_type=kind, pod_sandbox_status=status
    )
    hints = []
    watching = asyncio.create_task(client.watch(hints.append))
    await until(lambda: len(hints) > len(EVERYTHING), within=5)
    watching.cancel()
    assert hints[len(EVERYTHING)] == Change("pods", "u", part, stage and Transition(subject, stage))


async def test_observer_polls_and_takes_no_events(server, registry, monkeypatch):
    monkeypatch.setattr(watch, "OBSERVER_PODS_PERIOD", 0.02)
    hints = []
    async with CriRuntime(server.path, "", 5, False, registry) as client:
        watching = asyncio.create_task(client.watch(hints.append))
        await until(lambda: Change("runtime") in hints, within=5)
        hints.clear()
        await until(lambda: hints.count(Change("pods")) > 3, within=5)
        watching.cancel()
    assert "GetContainerEvents" not in server.requests
