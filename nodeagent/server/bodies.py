"""Responses that several routes give."""

import re

import msgspec
from aiohttp import web

JSON = "application/json"
_GZIP = re.compile(r"\s*gzip\s*(;\s*q=(1|0\.0*[1-9]).*)?", re.IGNORECASE)


def json_response(value: object) -> web.Response:
    """Bytes are taken to be JSON already."""
    body = value if isinstance(value, bytes) else msgspec.json.encode(value)
    return web.Response(body=body, content_type=JSON)


def accepts_gzip(request: web.Request) -> bool:
    offers = ",".join(request.headers.getall("Accept-Encoding", ())).split(",")
    return any(map(_GZIP.fullmatch, offers))


def encoded_response(body: bytes, content_type: str, gzip: bool) -> web.Response:
    """`gzip` says that the body is compressed already."""
    headers = {"Content-Type": content_type, "Vary": "Accept-Encoding"}
    return web.Response(body=body, headers=headers | {"Content-Encoding": "gzip"} if gzip else headers)


def flag(request: web.Request, name: str) -> bool:
    """A boolean in the query, spelt as Go accepts it. A misspelling must not pass for false."""
    text = request.query.get(name, "false")
    if text.lower() not in ("true", "t", "1", "false", "f", "0"):
        raise web.HTTPBadRequest(text=f"{name} must be true or false\n")
    return text.lower() in ("true", "t", "1")
