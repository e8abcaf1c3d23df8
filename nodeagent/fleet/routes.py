"""What the fleet's socket answers when no node is named."""

from collections.abc import Callable
from functools import partial
from typing import get_args

import msgspec
from aiohttp import web

from nodeagent.fleet.answers import FLEET, Action, FleetOrder, FleetStatus
from nodeagent.fleet.orders import Orders
from nodeagent.model.problem import Refusal, UsageError
from nodeagent.server.handling import json_response
from nodeagent.server.ui import FILE_NAME, PAGE, page_file


def fleet_routes(status: Callable[[], FleetStatus], orders: Orders) -> list[web.RouteDef]:
    async def show(_: web.Request) -> web.Response:
        return json_response(status())

    async def healthz(_: web.Request) -> web.Response:
        return web.Response(text="ok")

    async def carry_out(action: Action, request: web.Request) -> web.Response:
        try:
            order = msgspec.json.decode(await request.read(), type=FleetOrder)
            return json_response(await orders.carry_out(action, order))
        except (msgspec.DecodeError, UnicodeDecodeError) as error:
            return web.Response(status=400, text=f"the body is not an order: {error}\n")
        except Refusal as refusal:
            return web.Response(status=400 if isinstance(refusal, UsageError) else 409, text=f"{refusal}\n")

    return [
        web.get(FLEET, show),
        *(web.post(f"{FLEET}/{action}", partial(carry_out, action)) for action in get_args(Action)),
        web.get("/healthz", healthz),
        web.get(PAGE, partial(page_file, index="fleet.html")),
        web.get(f"{PAGE}/{{name:{FILE_NAME}}}", page_file),
    ]
