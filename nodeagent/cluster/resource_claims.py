"""The ClaimApi, on an API server. Nothing is watched: a node may only get its own pods' claims."""

import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from nodeagent.cluster.api.client import RestClient
from nodeagent.cluster.api.errors import ApiError, Forbidden, NotFound, Unauthorized, Unreachable
from nodeagent.cluster.api.seam import Json
from nodeagent.cluster.pods.fetching import segment
from nodeagent.dra.cluster import ClusterAway, DraFault

RESOURCE_API = "/apis/resource.k8s.io/v1"
SLICES = f"{RESOURCE_API}/resourceslices"


def claims_path(namespace: str) -> str:
    return f"{RESOURCE_API}/namespaces/{segment(namespace)}/resourceclaims"


class ApiClaimClient:
    def __init__(self, api: RestClient, node: str) -> None:
        self._api, self._node = api, node

    async def claim(self, namespace: str, name: str) -> Json:
        with _failing(f"fetch ResourceClaim {name}", "Check that it exists in the pod's namespace"):
            return await self._api.get(f"{claims_path(namespace)}/{segment(name)}")

    async def delete_slices(self, driver: str) -> None:
        selector = f"spec.nodeName={self._node}"
        if driver:
            selector += ",spec.driver=" + re.sub(r"[\\,=]", r"\\\g<0>", driver)
        remedy = "Give the agent the credentials of a node"
        # A cluster before 1.34 lacks this API, and so has none.
        with _failing("Cannot delete this node's ResourceSlices", remedy), suppress(NotFound):
            await self._api.delete_collection(SLICES, selector)


@contextmanager
def _failing(what: str, remedy: str) -> Iterator[None]:
    try:
        yield
    except (Unreachable, Unauthorized) as error:
        raise ClusterAway(f"{what}: {error}") from None
    except (Forbidden, NotFound) as error:
        raise DraFault(f"{what}: {error}. {remedy}") from None
    except ApiError as error:
        raise DraFault(f"{what}: {error}") from None
