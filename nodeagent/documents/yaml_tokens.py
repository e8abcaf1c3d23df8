"""YAML as Go's library reads it. Only libyaml's event parser is used: its tree builder recurses in C."""

import base64
import math
import re
from collections.abc import Iterator

import yaml

from nodeagent.documents.tokens import Kind, Malformed, Scalar, Token

_LOADER = yaml.CSafeLoader if yaml.__with_libyaml__ else yaml.SafeLoader
_WORDS: dict[str, Scalar] = {
    spelling: value
    for words, value in (("y yes true on", True), ("n no false off", False), ("~ null", None))
    for word in words.split()
    for spelling in (word, word.title(), word.upper())
}
_INTEGER = re.compile(r"[-+]?(0[xX][0-9a-fA-F]+|0[bB][01]+|0[oO][0-7]+|(?P<octal>0[0-7]*)|[1-9][0-9]*)")
_FLOAT = re.compile(r"[-+]?(\.[0-9]+|[0-9]+(\.[0-9]*)?)([eE][-+]?[0-9]+)?")
_NOT_FINITE = re.compile(r"[-+]?\.(inf|Inf|INF)|\.(nan|NaN|NAN)")
_UNPRINTABLE = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x84\x86-\x9f\ufffe\uffff]")
_TAGGED_TYPES = {"int": (int,), "float": (int, float), "bool": (bool,), "null": (type(None),)}
_LONGEST_NUMBER = 400
_KEY_BEFORE_NO_BREAK = re.compile(r" *[\w./-]+:\xa0")
_USE_PLAIN_SPACE = "There is a no-break space (U+00A0) here: use a plain one."


def scan_yaml(text: str) -> Iterator[Token]:
    """The tokens of every document, one after another."""
    if found := _UNPRINTABLE.search(text):
        raise Malformed(
            text.count("\n", 0, found.start()) + 1,
            f"the control character U+{ord(found[0]):04X} is not allowed in YAML",
            "Remove it, and save the file as UTF-8 text.",
        )
    lost_keys = _lost_key_lines(text)
    try:
        for event in yaml.parse(text, _LOADER):
            if token := _token(event):
                if token.line in lost_keys and token.kind is Kind.SCALAR:
                    raise Malformed(token.line, "the colon is not followed by a space", _USE_PLAIN_SPACE)
                yield token
    except yaml.MarkedYAMLError as error:
        raise _explain(error, text) from None
    except (yaml.YAMLError, UnicodeError) as error:
        raise Malformed(0, f"not valid YAML: {error}") from None


def _lost_key_lines(text: str) -> set[int]:
    """Where a no-break space after a colon would turn a key and its value into one text."""
    lines = text.split("\n") if "\N{NO-BREAK SPACE}" in text else []
    return {number for number, line in enumerate(lines, 1) if _KEY_BEFORE_NO_BREAK.match(line)}


def _token(event: yaml.Event) -> Token | None:
    line = event.start_mark.line + 1 if event.start_mark else 0
    match event:
        case yaml.ScalarEvent():
            if event.value == "<<" and event.implicit[0]:
                return Token(Kind.MERGE, line, "<<")
            is_blank = not (event.value or event.style or event.tag)
            return Token(Kind.SCALAR, line, _scalar(event, line), event.anchor, is_blank)
        case yaml.AliasEvent():
            return Token(Kind.ALIAS, line, anchor=event.anchor)
        case yaml.MappingStartEvent():
            return Token(Kind.MAPPING, line, anchor=event.anchor)
        case yaml.SequenceStartEvent():
            return Token(Kind.LIST, line, anchor=event.anchor)
        case yaml.CollectionEndEvent():
            return Token(Kind.END, line)
    return None


def _scalar(event: yaml.ScalarEvent, line: int) -> Scalar:
    text: str = event.value
    if event.tag is None:
        return text if event.style else _resolve(text, line)
    tag = event.tag.removeprefix("tag:yaml.org,2002:")
    if tag == "binary":
        try:
            return base64.b64decode("".join(text.split()), validate=True).decode(errors="replace")
        except ValueError:
            raise Malformed(line, "the !!binary value is not base64") from None
    if tag not in _TAGGED_TYPES:
        return text
    value = _resolve(text, line)
    if type(value) not in _TAGGED_TYPES[tag]:
        raise Malformed(line, f"{text[:40]!r} is not a !!{tag}", "Remove the tag.")
    return value


def _resolve(text: str, line: int) -> Scalar:
    if not text or text in _WORDS:
        return _WORDS.get(text)
    if text[0] not in "+-.0123456789" or len(text) > _LONGEST_NUMBER:
        return text
    if _NOT_FINITE.fullmatch(text):
        raise Malformed(line, f"{text} is not a number that Kubernetes can hold", "Put it in quotes.")
    digits = text if text.startswith("._") else text.replace("_", "")
    if found := _INTEGER.fullmatch(digits):
        integer = int(digits, 8 if found["octal"] else 0)
        if -(2**63) <= integer < 2**64:
            return integer
    if _FLOAT.fullmatch(digits) and math.isfinite(number := float(digits)):
        # Kubernetes passes YAML through JSON, where Go writes 7.0 as 7.
        return int(number) if number.is_integer() and abs(number) < 1e21 else number
    return text


def _explain(error: yaml.MarkedYAMLError, text: str) -> Malformed:
    lines = text.split("\n")
    line = min(error.problem_mark.line + 1 if error.problem_mark else 1, len(lines))
    content = lines[line - 1]
    if "\t" in content[: len(content) - len(content.lstrip(" \t-"))] or "tab char" in str(error.problem):
        return Malformed(line, "a tab is used for indentation, which YAML forbids", "Replace it with spaces.")
    if "nesting depth" in str(error.problem):  # some builds of libyaml look ahead and stop before we do
        return Malformed(line, "values are nested too deeply")
    message = f"not valid YAML: {error.problem}"
    if error.context and error.context_mark and error.context_mark.line + 1 != line:
        message += f" ({error.context} that starts on line {error.context_mark.line + 1})"
    for suspect in (line, error.context_mark.line + 1 if error.context_mark else line):
        if "\N{NO-BREAK SPACE}" in "".join(lines[suspect - 1 : suspect]):
            return Malformed(suspect, message, _USE_PLAIN_SPACE)
    if content.startswith("```"):
        return Malformed(line, "not valid YAML: this line is a Markdown code fence", "Remove it.")
    return Malformed(line, message, "Check the indentation, colons and quotes there.")
