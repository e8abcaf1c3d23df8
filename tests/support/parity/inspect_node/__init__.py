"""What an agent has made of its pods on the node, and what its routes say of them, as JSON to compare.

    observe(side, pods)    `pods` maps a case's name to the API's pod -> the same names, each with
        sandbox, containers/<name>    CRI request, OCI spec, cgroup values, the process and what it sees
        cgroup                        the pod's own
        layout                        its folder and mounts, its log folder and the links to that
        csi                           what the CSI driver has been asked for it
        routes                        its part of each route's answer
    observe_gone(side, pods)    the same for deleted pods, each with the kinds of `leftovers` that it has
    observe_node(side)     cgroup, layout and routes, for all that is no pod's

It reads from the host, through CRI and /proc, and runs nothing in a container. It waits up to half a minute
for the agent to sample anew, unless `sampled=False` leaves out the routes that give figures.
"""

from tests.support.parity.generate.stage import prepare
from tests.support.parity.inspect_node import cgroups, containers, csi, layout, routes, runtime, usage
from tests.support.parity.inspect_node.scrub import Scrubber

__all__ = ["observe", "observe_gone", "observe_node", "prepare"]


def observe(side, pods, sampled=True):
    lab, found, seen = side.lab, runtime.list_pods(side.lab), {}
    in_runtime = {name: found.get(pod["metadata"]["uid"], runtime.NOTHING) for name, pod in pods.items()}
    figures = usage.PodFigures(side, pods, in_runtime) if sampled else None
    answers, disk = routes.Answers(side), layout.Disk(side)
    for name, pod in pods.items():
        seen[name] = containers.describe(lab, in_runtime[name]) | {
            "cgroup": cgroups.of_pod(lab, pod["metadata"]["uid"]),
            "layout": disk.of_pod(pod),
            "routes": answers.of_pod(pod),
            "csi": csi.of_pod(lab, pod),
        }
    for name, measured in figures.measured().items() if figures else ():
        seen[name]["routes"] |= measured
    scrubber = Scrubber(side)
    return {name: scrubber.of_pod(seen[name], pod, in_runtime[name]) for name, pod in pods.items()}


def observe_gone(side, pods):
    found, disk = runtime.list_pods(side.lab), layout.Disk(side)

    def leftovers(pod):
        uid = pod["metadata"]["uid"]
        places = disk.of_pod(pod) | {"cgroup": cgroups.path_of_pod(side.lab, uid), "sandbox": uid in found}
        return {kind: True for kind, there in places.items() if there}

    return {name: {"leftovers": leftovers(pod)} for name, pod in pods.items()}


def observe_node(side, sampled=True):
    seen = {
        "cgroup": cgroups.of_node(side.lab),
        "layout": layout.Disk(side).of_node(),
        "routes": routes.Answers(side).of_node() | (usage.of_node(side) if sampled else {}),
    }
    return Scrubber(side).of_node(seen)
