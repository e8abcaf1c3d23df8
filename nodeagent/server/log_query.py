"""The parameters of /logs/?query=, read and refused in the kubelet's words."""

import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from datetime import datetime
from typing import TypeVar

from aiohttp import web
from msgspec import Struct, json

T = TypeVar("T")

MAX_SERVICES = 4
MAX_NAME = 256
MAX_TAIL = 100_000
_TIME = re.compile(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d([.,]\d+)?(Z|[-+]\d\d:\d\d)", re.ASCII)


class JournalOptions(Struct, frozen=True):
    since: datetime | None = None
    until: datetime | None = None
    boot: int | None = None
    tail_lines: int | None = None
    pattern: str = ""


class LogQuery(Struct, frozen=True):
    services: tuple[str, ...] = ()
    files: tuple[str, ...] = ()  # the names that have a slash
    options: JournalOptions = JournalOptions()

    @property
    def has_options(self) -> bool:
        return self.options != JournalOptions()


def read_query(request: web.Request) -> LogQuery | None:
    """None if the request has none. Raises a 400."""
    faults = []

    def option(name: str, parse: Callable[[str], T]) -> T | None:
        try:
            return parse(text) if (text := request.query.get(name)) else None
        except ValueError as error:
            faults.append(invalid(name, text, str(error)))
            return None

    names = request.query.getall("query", [])
    files = tuple(name for name in names if _is_file(name))
    services = tuple(name for name in names if name.strip() and not _is_file(name))
    if names and not files and not services:
        faults.append(invalid("query", names, "may not be empty"))
    options = JournalOptions(
        option("sinceTime", _time),
        option("untilTime", _time),
        option("boot", _number),
        option("tailLines", _number),
        request.query.get("pattern", ""),
    )
    if faults:
        raise web.HTTPBadRequest(text=joined(faults))
    query = LogQuery(services, files, options)
    return None if query == LogQuery() else query


def find_faults(query: LogQuery) -> Iterator[str]:
    """Those that get a 406. Whether a file is there, and whether a pattern compiles, shows later."""
    services, files, options = query.services, query.files, query.options
    for name in services:
        if len(name.encode()) > MAX_NAME:
            yield invalid("query", name, "length must be less than 100")  # so the kubelet says
        elif not re.fullmatch(r"[-\w.:@]+", name, re.ASCII):
            yield invalid("query", name, "input contains unsupported characters")
    if len(services) > MAX_SERVICES:
        yield f"query: Too many: {len(services)}: must have at most {MAX_SERVICES} items"
    if not files and not services:
        yield "query: Required value: cannot be empty with options"
    elif files and services:
        yield invalid("query", f"{go_list(files)}, {go_list(services)}", "cannot specify a file and service")
    elif len(files) > 1:
        yield invalid("query", files, "cannot specify more than one file")
    elif files and query.has_options:
        yield invalid("query", files, "cannot specify file with options")
    if options.since and options.until and options.since > options.until:
        yield invalid("untilTime", options.until, "must be after `sinceTime`")
    if options.boot is not None and options.boot > 0:
        yield invalid("boot", options.boot, "must be less than 1")
    if options.tail_lines is not None and not 0 <= options.tail_lines <= MAX_TAIL:
        yield invalid("tailLines", options.tail_lines, f"must be between 0 and {MAX_TAIL}, inclusive")


def journal_command(units: Iterable[str], options: JournalOptions) -> list[str]:
    """Each value is joined to its option, so that no caller's text can be an option itself."""
    values = {
        "since": options.since and f"@{int(options.since.timestamp())}",
        "until": options.until and f"@{int(options.until.timestamp())}",
        "boot": options.boot,
        "lines": options.tail_lines,
        "grep": options.pattern or None,
    }
    return [
        *("journalctl", "--utc", "--no-pager", "--output=short-precise"),
        *(() if options.tail_lines is None else ("--pager-end",)),
        *(f"--{name}={value}" for name, value in values.items() if value is not None),
        *(f"--unit={unit}" for unit in units),
    ]


def invalid(parameter: str, value: object, why: str) -> str:
    return f"{parameter}: Invalid value: {json.encode(value).decode()}: {why}"


def joined(faults: Iterable[str]) -> str:
    first, *rest = dict.fromkeys(faults)
    return f"[{', '.join([first, *rest])}]\n" if rest else f"{first}\n"


def go_list(names: Iterable[str]) -> str:
    return f"[{' '.join(names)}]"


def _is_file(name: str) -> bool:
    return "/" in name or "\\" in name


def _time(text: str) -> datetime:
    with suppress(ValueError):
        if _TIME.fullmatch(text):
            return datetime.fromisoformat(text)
    raise ValueError("invalid time format")


def _number(text: str) -> int:
    if re.fullmatch(r"[-+]?[0-9]{1,18}", text):
        return int(text)
    why = "value out of range" if re.fullmatch(r"[-+]?[0-9]+", text) else "invalid syntax"
    raise ValueError(f"strconv.Atoi: parsing {json.encode(text).decode()}: {why}")
