"""The answers of runtimes that CI cannot fetch, and a simulated node that serves them again.

    async with replayed("cri-o-1.34", socket) as (world, recording): ...    `world.runtime` is our client

To record: NODEAGENT_TEST_RUNTIME=cri-o python -m tests.support.recorded_runtime cri-o-1.34
The pod "web" has 50 MiB on a tmpfs and a dead init container that wrote 9 MiB. Its image has a layer of
12 MiB of its own, and shares one of 8 MiB with that of the pod "twin".
"""

import contextlib
import json
import os
import sys

import grpc
import msgspec
from google.protobuf import json_format, message_factory
from prometheus_client import CollectorRegistry

from nodeagent.cri import api_pb2 as pb
from nodeagent.cri.client import CriRuntime
from nodeagent.host.cgroup_values import CgroupUsage
from nodeagent.host.linux import LinuxHost
from nodeagent.host.seam import Interface
from nodeagent.lab import crio, programs
from nodeagent.lab.blueprint import Options
from nodeagent.lab.images import Padding
from nodeagent.testing import LabAgent, pod, wait_until
from tests.support.filling import write
from tests.support.lab import MIB, RUNTIME, Lab
from tests.support.machine import ROOT, require_lab
from tests.support.sim import World, until

FOLDER = ROOT / "tests" / "cases" / "runtimes"
_SERVICES = pb.DESCRIPTOR.services_by_name.values()
_METHODS = {method.name: method for service in _SERVICES for method in service.methods}
_PLAIN_CALLS = (
    *("Version", "Status", "RuntimeConfig", "ListPodSandbox", "ListContainers", "ListImages", "ImageFsInfo"),
    *("ListPodSandboxStats", "ListContainerStats", "ListMetricDescriptors", "ListPodSandboxMetrics"),
)


def _types(name):
    method = _METHODS[name]
    return map(message_factory.GetMessageClass, (method.input_type, method.output_type))


def _key(name, request):
    subject = getattr(request, "pod_sandbox_id", "") or getattr(request, "container_id", "")
    return f"{name} {subject}".strip()


class _Answers(grpc.GenericRpcHandler):
    def __init__(self, answers):
        self._answers = answers
        self.asked = set()

    def service(self, details):
        name = details.method.rpartition("/")[2]
        request_type, answer_type = _types(name)

        async def answer(request, context):
            self.asked.add(name)
            if (recorded := self._answers.get(_key(name, request))) is None:
                await context.abort(grpc.StatusCode.UNIMPLEMENTED, f"{_key(name, request)} was not recorded")
            return json_format.ParseDict(recorded, answer_type()).SerializeToString()

        return grpc.unary_unary_rpc_method_handler(answer, request_type.FromString)


@contextlib.asynccontextmanager
async def replayed(name, socket):
    """`recording["asked"]` has the names of the calls that were made."""
    recording, world = json.loads((FOLDER / f"{name}.json").read_text()), World()
    _furnish(world, recording)
    answers = _Answers(recording["answers"])
    server = grpc.aio.server(handlers=[answers])
    server.add_insecure_port(f"unix://{socket}")
    await server.start()
    async with CriRuntime(f"unix://{socket}", "", 10, False, CollectorRegistry()) as world.runtime:
        try:
            await until(lambda: world.view.info.value)
            yield world, recording | {"asked": answers.asked}
        finally:
            await world.close()
            await server.stop(None)


def _furnish(world, recording):
    machine = world.host.machine
    for path, usage in recording["cgroups"].items():
        machine.set_cgroup_usage(path, lambda usage=usage: CgroupUsage(**usage))
    processes, cgroup_of = recording["processes"], machine.cgroup_of
    machine.cgroup_of = lambda pid: processes[str(pid)]["cgroup"] if pid else cgroup_of(pid)
    machine.interfaces_of = lambda pid: [Interface(**each) for each in processes[str(pid)]["interfaces"]]
    world.files.make_directory("/var/lib/kubelet")
    for disk in recording["disks"]:
        world.host.add_disk(disk, 128 * MIB)
    for path, text in recording["files"].items():
        world.files.put(path, text)
    for folder, size in recording["folders"].items():
        world.files.make_directory(folder)
        world.files.allocate(f"{folder}/content", size)


def _ask_everything(endpoint):
    answers = {}
    with grpc.insecure_channel(endpoint) as channel:

        def ask(name, **fields):
            request_type, answer_type = _types(name)
            verbose = {"verbose": True} if "verbose" in request_type.DESCRIPTOR.fields_by_name else {}
            request = request_type(**fields, **verbose)
            call = channel.unary_unary(f"/{_METHODS[name].containing_service.full_name}/{name}")
            answer = answer_type.FromString(call(request.SerializeToString(), timeout=30))
            answers[_key(name, request)] = json_format.MessageToDict(answer)

        for name in _PLAIN_CALLS:
            ask(name)
        for sandbox in answers["ListPodSandbox"]["items"]:
            ask("PodSandboxStatus", pod_sandbox_id=sandbox["id"])
            ask("PodSandboxStats", pod_sandbox_id=sandbox["id"])
        for container in answers["ListContainers"]["containers"]:
            ask("ContainerStatus", container_id=container["id"])
    return answers


def _look_around(folders):
    """Runs in the lab."""
    host, found = LinuxHost(), {"cgroups": {}, "processes": {}, "files": {}, "folders": {}}
    for pid in filter(str.isdecimal, os.listdir("/proc")):
        with contextlib.suppress(OSError):
            if "kubepods" in (cgroup := host.machine.cgroup_of(int(pid))):
                interfaces = host.machine.interfaces_of(int(pid))
                found["processes"][pid] = {"cgroup": cgroup, "interfaces": interfaces}
    top = "/sys/fs/cgroup" + "/memory" * (host.machine.facts.cgroup_version == 1)
    for folder, _, _ in os.walk(f"{top}/kubepods"):
        found["cgroups"][folder.removeprefix(top)] = host.machine.cgroup_usage(folder.removeprefix(top))
    for folder in folders:
        found["folders"][folder] = host.files.tree_usage(folder).bytes
        for name in host.files.names(folder):
            if name.endswith(".json"):
                found["files"][f"{folder}/{name}"] = host.files.read(f"{folder}/{name}").decode()
    return msgspec.to_builtins(found)


def _record(name):
    require_lab()
    is_crio = RUNTIME == "cri-o"
    with Lab(Options(runtime=RUNTIME, split_image_disk=128 * MIB * is_crio)) as lab:
        shared = Padding(8 * MIB, "shared")
        images = {
            "web": lab.add_image("localhost/web:1", padding=[shared, Padding(12 * MIB, "own")]),
            "twin": lab.add_image("localhost/twin:1", padding=[shared]),
        }
        main = {"image": images["web"].name, "volumeMounts": [{"name": "v", "mountPath": "/v"}]}
        init = pod("init", write("/data", 9), {"name": "init", "image": main["image"]})["spec"]["containers"]
        volumes = [{"name": "v", "emptyDir": {"medium": "Memory"}}]
        script = f"{write('/v/data', 50)}; echo full; sleep 86400"
        lab.add_manifest("web", pod("web", script, main, initContainers=init, volumes=volumes))
        lab.add_manifest("twin", pod("twin", container={"image": images["twin"].name}))
        agent = LabAgent(lab).start()
        agent.wait_for_pod("twin")
        wait_until(lambda: "full" in agent.output(agent.wait_for_pod("web")), "the tmpfs to fill")
        agent.kill()

        def is_measured():
            return any(each.containers for each in lab.ask(CriRuntime.sandbox_metrics))

        wait_until(is_measured, "the runtime's first metrics")
        answers = _ask_everything(lab.endpoint)
        folders = [answers["ImageFsInfo"]["imageFilesystems"][0]["fsId"]["mountpoint"]]
        if is_crio:
            roots = f"{{{crio.IMAGE_STORE},{crio.STORAGE}/storage}}"
            listing = f"shopt -s nullglob; ls -d {roots}/overlay-* {roots}/overlay/*/diff"
            folders = lab.run("bash", "-c", listing).stdout.split()
        recording = {"disks": [*lab.options.disks], **lab.call(_look_around, folders), "answers": answers}
        text = json.dumps(recording, indent=1, sort_keys=True).replace(str(lab.folder), "/lab")
    for folder in (str(programs.cni_folder()), *os.environ[programs.PATH_VARIABLE].split(":")):
        text = text.replace(folder, "/opt/bin")
    FOLDER.mkdir(exist_ok=True)
    (FOLDER / f"{name}.json").write_text(text + "\n")


if __name__ == "__main__":
    _record(sys.argv[1])
