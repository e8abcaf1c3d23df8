"""Responses that several routes give."""

import msgspec
from aiohttp import web


def json_response(value: object) -> web.Response:
    """Bytes are taken to be JSON already."""
    body = value if isinstance(value, bytes) else msgspec.json.encode(value)
    return web.Response(body=body, content_type="application/json")


def flag(request: web.Request, name: str) -> bool:
    """A boolean in the query, spelt as Go accepts it. A misspelling must not pass for false."""
    text = request.query.get(name, "false")
    if text.lower() not in ("true", "t", "1", "false", "f", "0"):
        raise web.HTTPBadRequest(text=f"{name} must be true or false\n")
    return text.lower() in ("true", "t", "1")
