"""Says a pod's restart policy in its containers' own policies and rules, so that the same must come of it."""

import json
from random import Random


def _rule(operator, *codes):
    return {
        "restartPolicyRules": [{"action": "Restart", "exitCodes": {"operator": operator, "values": [*codes]}}]
    }


# By the policy that is meant: another for the pod, and what a container may say to overrule that.
_SPELLINGS = {
    "Always": ("OnFailure", [{"restartPolicy": "Always"}, {"restartPolicy": "Never"} | _rule("NotIn", 42)]),
    "OnFailure": (
        "Always",
        [{"restartPolicy": "OnFailure"}, {"restartPolicy": "OnFailure"} | _rule("In", 1)],
    ),
    "Never": ("Always", [{"restartPolicy": "Never"}, {"restartPolicy": "Never"} | _rule("In", 42)]),
}


def sometimes_by_rules(spec):
    """For a pod of the API server. The spec decides, so that a seed's other choices stay as they are."""
    chance, meant = Random(json.dumps(spec)), spec["restartPolicy"]
    # Only the pod's own Never keeps it from a second sandbox, in which its other containers would run.
    is_alone = len(spec["containers"]) == 1 and "initContainers" not in spec
    if chance.random() > 0.3 or (meant == "Never" and not is_alone):
        return spec
    policy, spellings = _SPELLINGS[meant]
    containers = [container | chance.choice(spellings) for container in spec["containers"]]
    return spec | {"restartPolicy": policy, "containers": containers}
