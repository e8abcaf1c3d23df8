"""Is this machine ready, and if not, what to do. `nodeagent doctor` and start-up run the same checks."""

from nodeagent.checks.finding import CheckResult
from nodeagent.checks.machine import machine_findings
from nodeagent.checks.runtime import runtime_findings

__all__ = ["CheckResult", "machine_findings", "runtime_findings"]
