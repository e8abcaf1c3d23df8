"""The status page at /ui, and the settings that it shows. The page itself is in page/."""

import asyncio
from pathlib import Path

from aiohttp import web

from nodeagent.config.fields import FIELDS, OBJECT_TYPES
from nodeagent.config.load import Config
from nodeagent.server.answers import API
from nodeagent.server.handling import json_response
from nodeagent.waiting import Live

PAGE = "/ui"
PAGE_FOLDER = Path(__file__).with_name("page")
CONTENT_TYPES = {".html": "text/html", ".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml"}
FILE_NAME = r"[a-z]+\.(?:css|js|svg)"
SECRET_FIELDS = ("staticPodURL", "staticPodURLHeader")  # a URL can hold a password or a token

# Trusted Types make the browser itself refuse to turn a string into markup.
SAFETY_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
        "base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
        "require-trusted-types-for 'script'; trusted-types 'none'"
    ),
    "Cache-Control": "no-store",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
}


def ui_routes(config: Live[Config]) -> list[web.RouteDef]:
    async def settings(_: web.Request) -> web.Response:
        return json_response(await asyncio.to_thread(settings_answer, config.value))

    return [
        web.get(PAGE, page_file),
        web.get(f"{PAGE}/{{name:{FILE_NAME}}}", page_file),
        web.get(f"{API}/settings", settings),
    ]


def settings_answer(config: Config) -> dict[str, object]:
    """`fields` is that of `nodeagent config explain -o json`, less what `withheld` names."""
    from nodeagent.config.explain import explain  # late: most agents are never asked

    entries = [(entry.field.partition(".")[0], entry) for entry in explain(config.values)]
    restart = None
    if pending := config.pending:
        shown = (name for name in pending.fields if name not in SECRET_FIELDS)
        written = [entry for name in shown for entry in explain(pending.values, name)]
        restart = {"problem": pending.problem, "fields": pending.fields, "written": written}
    return {
        "files": config.files,
        "fields": [entry for name, entry in entries if name not in SECRET_FIELDS],
        "withheld": sorted({name for name, entry in entries if name in SECRET_FIELDS and entry.value}),
        "flags": {name: field.flag for name, field in FIELDS.items() if field.type not in OBJECT_TYPES},
        "needsRestart": restart,
        "refused": config.refused,
    }


async def page_file(request: web.Request, index: str = "index.html") -> web.Response:
    return await file_response(request.match_info.get("name", index))


async def file_response(name: str) -> web.Response:
    path = PAGE_FOLDER / name
    try:
        body = await asyncio.to_thread(path.read_bytes)
    except OSError:
        raise web.HTTPNotFound from None
    return web.Response(
        body=body, content_type=CONTENT_TYPES[path.suffix], charset="utf-8", headers=SAFETY_HEADERS
    )
