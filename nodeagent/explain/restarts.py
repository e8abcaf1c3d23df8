"""Which policy or rule decides whether a container runs again."""

from nodeagent.explain.explanation import Evidence, shown
from nodeagent.model.pod import Container, PodSpec
from nodeagent.pods.lifecycle.state import Instance


def deciding_rule(spec: PodSpec, container: Container, ended: Instance) -> str:
    """A clause, to follow "as"."""
    if container.own_restart_policy is None:
        return f"restartPolicy is {spec.restart_policy}"
    policy, code = f"the restartPolicy of {container.name} is {container.own_restart_policy}", ended.exit_code
    rule = container.restart_rule_for(code)
    if rule is None:
        return policy + f" and no restart rule matches code {code}" * bool(container.restart_policy_rules)
    name = f"restartPolicyRules[{container.restart_policy_rules.index(rule)}]"
    if not container.restarts_by_rule(code):
        return f"{policy} and {name} has an action that Kubernetes 1.34 lacks"
    return f"code {code} matches {name}: {rule.exit_codes.operator} {list(rule.exit_codes.values)}"


def restart_evidence(spec: PodSpec, container: Container, ended: Instance) -> tuple[Evidence, ...]:
    """Of a run that another follows. The pod's own policy needs no word."""
    return shown("Restarts as", deciding_rule(spec, container, ended)) if container.own_restart_policy else ()
