"""What `scripts/parity pods` prints."""

import json
from collections import Counter

_LONGEST = 300


def print_findings(findings, batch, title):
    kinds = {}
    for one in findings:
        kinds.setdefault(one.kind, []).append(one)
    for kind, same in sorted(kinds.items()):
        first, names = same[0], dict.fromkeys(one.name for one in same)
        seen = first.disagreement
        print(f"{title}: {kind}")
        print(f"    at {seen.fact.path} in {', '.join(list(names)[:4])}{', ...' * (len(names) > 4)}")
        print(
            f"    kubelet    {_short(seen.mismatch.kubelet)}  ({seen.kubelet_plays} of {seen.kubelet_plays})"
        )
        print(f"    nodeagent  {_short(seen.mismatch.nodeagent)}  ({seen.deviating} of {seen.our_plays})")
    if kinds:
        again = f"scripts/parity pods --seed {batch.seed} --size {len(batch.cases)}"
        print(f"Seed {batch.seed} FAILED. To replay it: {again}")
        print(f"To shrink a case and save it as a test: {again} --case {findings[0].name} --record NAME")


def print_summary(verdicts, cases, steps, coverage, seconds):
    """`steps` are those of the kubelet's first plays."""
    listed = Counter(entry for verdict in verdicts for entry, names in verdict.listed.items() for _ in names)
    unlisted = {one.kind for verdict in verdicts for one in verdict.unlisted}
    undecided = {one.kind for verdict in verdicts for one in verdict.undecided}
    skipped, unsettled = (sum(outcome in step for step in steps) for outcome in ("skipped", "unsettled"))
    print(f"{len(cases)} cases in {seconds:.0f} s")
    print(
        f"{len(steps)} steps, of which {skipped} did not apply and {unsettled} did not settle on the kubelet"
    )
    print(f"{sum(len(verdict.noise) for verdict in verdicts)} disagreed only by timing")
    print(
        f"{len(listed)} listed differences", *(f"  {name}: {n}" for name, n in listed.most_common()), sep="\n"
    )
    print(f"{len(unlisted)} unlisted differences" + f", and {len(undecided)} not decided" * bool(undecided))
    print(f"The cases set {coverage}")


def _short(value):
    text = "nothing" if value is None else json.dumps(value, ensure_ascii=False)
    return text if len(text) <= _LONGEST else f"{text[:_LONGEST]}..."
