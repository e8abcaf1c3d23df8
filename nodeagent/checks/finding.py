"""The result of one check."""

from typing import Literal

from msgspec import Struct

from nodeagent.model.problem import Problem


class CheckResult(Struct, frozen=True):
    check: str
    level: Literal["ok", "warning", "error"]  # start-up refuses on an error
    problem: Problem
    stops_pods: bool = False  # the agent starts and waits, but cannot run pods until this is mended


def ok(check: str, message: str) -> CheckResult:
    return CheckResult(check, "ok", Problem(message))
