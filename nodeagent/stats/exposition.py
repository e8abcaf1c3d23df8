"""Prometheus's text format, for the endpoints whose samples carry their own times."""

CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8"


def escape(label_value: str) -> str:
    return label_value.replace("\\", r"\\").replace('"', r"\"").replace("\n", r"\n")


def heading(name: str, kind: str, text: str) -> str:
    text = text.replace("\\", r"\\").replace("\n", r"\n")
    return f"# HELP {name} {text}\n# TYPE {name} {kind}\n"
