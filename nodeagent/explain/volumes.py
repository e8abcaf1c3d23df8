"""The step that a pod's volume waits at."""

from nodeagent.explain.explanation import Finding, shown
from nodeagent.explain.facts import Facts
from nodeagent.explain.outlook import when
from nodeagent.model.volume import STEP_WORDS, VolumeReport, VolumeWait


def volume_findings(uid: str, facts: Facts) -> list[Finding]:
    return [
        _finding(report, wait, uid, facts)
        for report in facts.volumes
        if any(user.uid == uid for user in report.pods)
        for wait in report.waits
        if wait.uid in ("", uid) and wait.step != "mount"  # that is a failed step of the pod's own
    ]


def _finding(report: VolumeReport, wait: VolumeWait, uid: str, facts: Facts) -> Finding:
    user = next(user for user in report.pods if user.uid == uid)
    summary = f'Volume "{user.volume or report.name}" waits for {STEP_WORDS[wait.step]}.'
    evidence = (
        shown("Error", wait.error)
        + shown("Driver", report.driver)
        + shown("Claim", user.claim and f"{user.claim}, bound to {report.name}")
    )
    coming, seconds = _next_try(wait, facts.seconds_since(wait.since or wait.next_try or facts.wall))
    return Finding(
        "WaitingForVolume",
        summary,
        coming,
        evidence,
        seconds,
        can_retry=True,
        rests_on_api=wait.step == "attach",
    )


def _next_try(wait: VolumeWait, seconds_ago: float) -> tuple[str, float | None]:
    if wait.since:
        return f"A try has been under way for {max(0, int(seconds_ago))}s.", None
    if not wait.next_try:
        return "The agent tries again when the stats are next asked for.", None
    sooner = {"attach": ", and as soon as the Node shows it as attached"}.get(wait.step, "")
    return f"The agent tries again {when(-seconds_ago)}{sooner}.", max(0, -seconds_ago)
