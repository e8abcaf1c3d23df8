"""/nodeagent/v1/pressure. The routes below `overrides` are for the agent's owner alone."""

from collections.abc import Awaitable, Callable

from aiohttp import web

from nodeagent.model.problem import Refusal, UsageError
from nodeagent.pressure.control import PressureControl
from nodeagent.pressure.reports import PressureReport, parse_figures, parse_lifetime, parse_signal
from nodeagent.server.answers import API
from nodeagent.server.handling import json_response


def pressure_routes(control: PressureControl) -> list[web.RouteDef]:
    async def show(_: web.Request) -> web.Response:
        return json_response(await control.report())

    async def impose(request: web.Request) -> web.Response:
        figures, lifetime = request.query.getall("set", []), request.query.get("for")
        return await _change(
            request, ("set", "for"), lambda: control.impose(parse_figures(figures), parse_lifetime(lifetime))
        )

    async def clear(request: web.Request) -> web.Response:
        signals = request.query.getall("signal", [])
        return await _change(request, ("signal",), lambda: control.clear([*map(parse_signal, signals)]))

    overrides = f"{API}/pressure/overrides"
    return [web.get(f"{API}/pressure", show), web.post(overrides, impose), web.delete(overrides, clear)]


async def _change(
    request: web.Request, parameters: tuple[str, ...], work: Callable[[], Awaitable[PressureReport]]
) -> web.Response:
    if request.query.keys() - parameters:  # a misspelt "for" must not leave an override without an end
        raise web.HTTPBadRequest(text=f"the parameters are: {', '.join(parameters)}\n")
    try:
        return json_response(await work())
    except Refusal as refusal:
        return web.Response(status=400 if isinstance(refusal, UsageError) else 409, text=f"{refusal}\n")
