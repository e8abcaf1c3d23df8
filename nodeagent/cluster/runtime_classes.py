"""The cluster's runtime classes."""

from typing import NoReturn

from nodeagent.cluster.api.client import ApiClient
from nodeagent.cluster.api.reflector import Listed
from nodeagent.waiting import Live

PATH = "/apis/node.k8s.io/v1/runtimeclasses"


async def follow_runtime_classes(api: ApiClient, handlers: Live[dict[str, str] | None]) -> NoReturn:
    """Keeps `handlers` current, by class name. Through an outage it stays as last heard."""
    async for update in api.watch(PATH):
        if isinstance(update, Listed):
            known = {item["metadata"]["name"]: item.get("handler", "") for item in update.items}
        else:
            name = update.item["metadata"]["name"]
            known = {**(handlers.value or {}), name: update.item.get("handler", "")}
            if update.kind == "DELETED":
                del known[name]
        handlers.replace(known)
    raise AssertionError("a watch never ends")
