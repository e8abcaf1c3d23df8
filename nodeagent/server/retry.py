"""/nodeagent/v1/retry, which is for the agent's owner alone."""

from collections.abc import Callable

from aiohttp import web

from nodeagent.journal import Journal
from nodeagent.model.retry import BackoffEnded, EndedBackoff, RetryAnswer
from nodeagent.server.answers import API
from nodeagent.server.handling import json_response
from nodeagent.server.why import Explainer, asked_name

OBSERVING = "this agent only observes (--observe-only), so it has no back-off to end\n"


def retry_routes(
    explainer: Explainer, end_backoffs: Callable[[str], list[EndedBackoff]] | None, journal: Journal
) -> list[web.RouteDef]:
    """An observer has no `end_backoffs`."""

    async def retry(request: web.Request) -> web.Response:
        if request.query.keys() - {"name"}:  # such as a dryRun, which would not be one
            raise web.HTTPBadRequest(text="the only parameter is name\n")
        if end_backoffs is None:
            raise web.HTTPConflict(text=OBSERVING)
        pod, before = await explainer.own_pod(asked_name(request, "a pod"))
        if ended := tuple(end_backoffs(pod.uid)):
            journal.normal(pod.subject(), "BackOffEnded", BackoffEnded(ended))
        return json_response(RetryAnswer(before.name, ended, before.cause, before.summary, before.next))

    return [web.post(f"{API}/retry", retry)]
