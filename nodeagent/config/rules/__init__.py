"""What makes the kubelet refuse its merged settings. See also tolerated.py."""

from nodeagent.config.gates import check_gates
from nodeagent.config.rules import features, limits, node, resources, serving
from nodeagent.config.values import Values
from nodeagent.model.problem import Problem


def find_faults(values: Values, offline: bool) -> list[Problem]:
    checks = [check_gates, limits.check, features.check, resources.check, serving.check, node.check]
    if not offline:
        checks.append(serving.check_on_this_machine)
    return [problem for check in checks for problem in check(values)]
