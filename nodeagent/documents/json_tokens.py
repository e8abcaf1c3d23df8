"""Strict JSON, with the line of each token."""

import json
import math
import re
from collections.abc import Iterator

from nodeagent.documents.tokens import Kind, Malformed, Scalar, Token

_TOKEN = re.compile(r'"(?:[^"\\]++|\\.)*+"|[\n{}\[\]]|[^\s,:{}\[\]]+')
_BRACKETS = {"{": Kind.MAPPING, "[": Kind.LIST, "}": Kind.END, "]": Kind.END}
_LONE_SURROGATE = re.compile("[\ud800-\udfff]")
_REMEDY = "A file that starts with { must be strict JSON: no comments, bare words or trailing commas."


def scan_json(text: str) -> Iterator[Token]:
    _check_syntax(text)
    line = 1
    for found in _TOKEN.finditer(text):
        if found[0] == "\n":
            line += 1
        elif found[0] in _BRACKETS:
            yield Token(_BRACKETS[found[0]], line)
        else:
            yield Token(Kind.SCALAR, line, _scalar(found[0], line))


def _check_syntax(text: str) -> None:
    try:
        json.loads(text, parse_int=len, object_pairs_hook=len)
    except json.JSONDecodeError as error:
        raise Malformed(error.lineno, f"not valid JSON: {error.msg}", _REMEDY) from None
    except RecursionError:
        raise Malformed(1, "the JSON is nested too deeply") from None


def _scalar(text: str, line: int) -> Scalar:
    if text[0] == '"':
        return _LONE_SURROGATE.sub("\N{REPLACEMENT CHARACTER}", json.loads(text))
    value: Scalar = json.loads(text) if len(text) < 300 else math.inf
    if isinstance(value, float) and not math.isfinite(value):
        raise Malformed(line, f"not valid JSON: {text[:40]} is not a finite number")
    return value
