"""Which of the runtime's pods are ours to touch."""

from msgspec import Struct

from nodeagent.cri.state import Sandbox
from nodeagent.cri.view import Listing


class Ownership(Struct, frozen=True):
    listing: Listing
    owner: str  # our --root-dir, as our sandboxes' label has it

    def own_sandbox(self, uid: str) -> Sandbox | None:
        return next((sandbox for sandbox in self._sandboxes(uid) if sandbox.owner == self.owner), None)

    def is_anothers(self, uid: str) -> bool:
        """Another's sandbox has this UID, and with it the pod's cgroup, volumes and logs."""
        return any(sandbox.owner != self.owner for sandbox in self._sandboxes(uid))

    def _sandboxes(self, uid: str) -> tuple[Sandbox, ...]:
        return self.listing.pods[uid].sandboxes if uid in self.listing.pods else ()
