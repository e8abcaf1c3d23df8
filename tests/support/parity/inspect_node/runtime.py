"""What containerd holds, with the requests and the OCI specs that its verbose answers add."""

import json
from collections import defaultdict

import grpc
from msgspec import Struct

from nodeagent.cri import api_pb2 as pb
from nodeagent.cri.api_pb2_grpc import RuntimeServiceStub

_TIMEOUT = 60


class Instance(Struct, frozen=True):
    """A sandbox or a container."""

    id: str
    name: str  # a sandbox has none
    attempt: int
    is_running: bool
    info: dict
    addresses: tuple[str, ...] = ()

    @property
    def pid(self):
        """As the lab sees it."""
        return self.info.get("pid") if self.is_running else None

    @property
    def cgroup(self):
        return (self.info.get("runtimeSpec") or {}).get("linux", {}).get("cgroupsPath")


class RuntimePod(Struct, frozen=True):
    sandboxes: list[Instance] = []  # oldest first, here and below
    containers: list[Instance] = []

    @property
    def latest(self):
        """The last container of each name."""
        return {container.name: container for container in self.containers}


NOTHING = RuntimePod()


def list_pods(lab):
    """By UID."""
    pods = defaultdict(RuntimePod)
    with grpc.insecure_channel(lab.endpoint, [("grpc.default_authority", "localhost")]) as channel:
        cri = RuntimeServiceStub(channel)
        sandboxes = cri.ListPodSandbox(pb.ListPodSandboxRequest(), _TIMEOUT).items
        containers = cri.ListContainers(pb.ListContainersRequest(), _TIMEOUT).containers
        for listed in sorted(sandboxes, key=lambda each: each.created_at):
            pods[listed.metadata.uid].sandboxes.extend(_unless_gone(_sandbox, cri, listed.id))
        for listed in sorted(containers, key=lambda each: each.created_at):
            uid = listed.labels["io.kubernetes.pod.uid"]
            pods[uid].containers.extend(_unless_gone(_container, cri, listed.id))
    return dict(pods)


def _unless_gone(ask, cri, identifier):
    try:
        return [ask(cri, identifier)]
    except grpc.RpcError as error:
        if error.code() != grpc.StatusCode.NOT_FOUND:
            raise
        return []


def _sandbox(cri, identifier):
    answer = cri.PodSandboxStatus(
        pb.PodSandboxStatusRequest(pod_sandbox_id=identifier, verbose=True), _TIMEOUT
    )
    status, network = answer.status, answer.status.network
    addresses = tuple(filter(None, (network.ip, *(each.ip for each in network.additional_ips))))
    is_ready = status.state == pb.SANDBOX_READY
    return Instance(identifier, "", status.metadata.attempt, is_ready, _info(answer), addresses)


def _container(cri, identifier):
    answer = cri.ContainerStatus(pb.ContainerStatusRequest(container_id=identifier, verbose=True), _TIMEOUT)
    metadata, is_running = answer.status.metadata, answer.status.state == pb.CONTAINER_RUNNING
    return Instance(identifier, metadata.name, metadata.attempt, is_running, _info(answer))


def _info(answer):
    return json.loads(answer.info.get("info", "{}"))
