"""What dynamic resource allocation needs of the cluster."""

from typing import Any, Protocol


class DraFault(Exception):
    """The text opens with the kubelet's words, where it has any. The remedy follows them."""


class ClusterAway(DraFault):
    """The API server has given no answer, so another try may succeed."""


class ClaimApi(Protocol):
    """Both calls have a deadline, and raise DraFault."""

    async def claim(self, namespace: str, name: str) -> dict[str, Any]: ...

    async def delete_slices(self, driver: str) -> None:
        """This node's ResourceSlices. Without a driver, those of all."""
