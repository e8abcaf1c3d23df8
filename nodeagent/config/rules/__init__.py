"""What makes the kubelet refuse its merged settings, whatever machine it runs on. See also tolerated.py."""

from nodeagent.config.gates import check_gates
from nodeagent.config.rules import features, limits, node, resources, serving
from nodeagent.config.values import Values
from nodeagent.model.problem import Problem


def find_faults(values: Values) -> list[Problem]:
    checks = (check_gates, limits.check, features.check, resources.check, serving.check, node.check)
    return [problem for check in checks for problem in check(values)]
