"""Replaces what must differ between two labs, and nothing else: IDs, times and addresses."""

import json
import re

_REPLACEMENTS = [
    (re.compile(pattern), placeholder)
    for pattern, placeholder in {
        r"[0-9a-f]{8}([-_][0-9a-f]{4}){3}[-_][0-9a-f]{12}": "<uid>",
        r"(?<!sha256:)(?<![0-9a-f])[0-9a-f]{64}": "<id>",
        r"2\d{3}-\d\d-\d\dT\d\d:\d\d:\d\d(\.\d+)?(Z|[+-]\d\d:\d\d)": "<time>",
        r"\.\.2\d{3}(_\d\d){5}\.\d+": "..<time>",
        r"in [\d.hmµs]+s \([\d.hmµs]+s including waiting\)": "in <duration> (<duration> including waiting)",
        r":\d+->": ":<port>->",
        r"10\.244\.[0-3]\.\d+": "<pod address>",
        r"kube-api-access-[a-z0-9]{5}": "kube-api-access-<random>",
    }.items()
]


def normalised(value):
    text = json.dumps(value, ensure_ascii=False)
    for pattern, placeholder in _REPLACEMENTS:
        text = pattern.sub(placeholder, text)
    return json.loads(text)
