"""What the features share: how they hold a pod back, and how they find the sandbox that it has."""

from nodeagent.cri.requests import SandboxConfig
from nodeagent.cri.runtime import RuntimeReader
from nodeagent.cri.state import SandboxStatus
from nodeagent.pods.admission import Rejection, unsupported


def refusal(lack: str) -> Rejection | None:
    return unsupported(lack) if lack else None


def gate_is_off(asked: str, gate: str) -> str:
    return f"{asked} needs the feature gate {gate}, which is off. Turn it on in featureGates."


async def existing_sandbox(runtime: RuntimeReader, config: SandboxConfig) -> SandboxStatus | None:
    """None while `config` is for a sandbox yet to be made; otherwise it is for a container to join."""
    for sandbox in await runtime.sandboxes(config.uid):
        if sandbox.attempt == config.attempt:
            return await runtime.sandbox_status(sandbox.id)
    return None
