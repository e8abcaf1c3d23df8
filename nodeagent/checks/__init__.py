"""Is this machine ready, and if not, what to do. `nodeagent doctor` and start-up run the same checks."""

from nodeagent.checks.finding import Finding
from nodeagent.checks.machine import machine_findings
from nodeagent.checks.runtime import runtime_findings

__all__ = ["Finding", "machine_findings", "runtime_findings"]
