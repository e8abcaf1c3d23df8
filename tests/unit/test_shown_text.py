"""Text from a pod or a file cannot reorder, hide or forge what is shown around it."""

import json
import logging
import sys

import pytest

from nodeagent.agent.log_format import JsonFormatter, TextFormatter
from nodeagent.cli.main import main
from nodeagent.model.text import visible

UNRULY = "\u202e\u2066\u200f\u061c\u200b\ufeff\u00ad\u3164\U000e0041\x1b\x7f\x9b\r\u2028\udc80"


def test_controls_and_blanks_are_escaped_and_languages_are_not():
    assert all(visible(f"é{c}") == "é" + ascii(c)[1:-1] for c in UNRULY)
    assert visible("naïve שלום 日本 ❤️") == "naïve שלום 日本 ❤️"


@pytest.mark.parametrize("formatter", [TextFormatter(False), TextFormatter(True), JsonFormatter()])
def test_the_log_holds_none_in_a_message_a_field_or_a_traceback(formatter):
    try:
        raise ValueError(f"{UNRULY}\n<3>forged")
    except ValueError:
        fields = {"msg": f"{UNRULY}\n<3>forged", "fields": {"object": UNRULY}, "exc_info": sys.exc_info()}
        text = formatter.format(logging.makeLogRecord(fields | {"levelname": "ERROR", "levelno": 40}))
    assert not set(text) & set(UNRULY) and "\n<3>" not in text
    if isinstance(formatter, JsonFormatter):
        assert json.loads(text)["object"] == UNRULY


def test_an_error_of_a_command_holds_none(capsys):
    assert main(["status", "--socket=/nowhere/\u202e\x1b[2J"]) == 1
    assert r"/nowhere/\u202e\x1b[2J" in capsys.readouterr().err
