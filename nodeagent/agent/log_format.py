"""The agent's own log, on standard error: one line for each entry, as text or JSON."""

import json
import logging
import os

from nodeagent.config.settings import Settings
from nodeagent.model.text import visible, visible_lines
from nodeagent.model.times import rfc3339

DEBUG_VERBOSITY = 4  # where the kubelet, too, starts to log each step

_SYSLOG_PRIORITY = {logging.DEBUG: 7, logging.INFO: 6, logging.WARNING: 4}


class TextFormatter(logging.Formatter):
    def __init__(self, for_journald: bool) -> None:
        super().__init__()
        self._for_journald = for_journald

    def format(self, record: logging.LogRecord) -> str:
        fields = "".join(f" {key}={value}" for key, value in getattr(record, "fields", {}).items())
        # A probe's output or a file's name must not forge a line, or drive the terminal.
        line = visible(record.getMessage() + fields)
        if record.exc_info:
            line += visible_lines(f"\n{self.formatException(record.exc_info)}", indent="  ")
        if self._for_journald:
            return f"<{_SYSLOG_PRIORITY.get(record.levelno, 3)}>{line}"
        return f"{rfc3339(record.created)[:-1]}.{int(record.msecs):03}Z {record.levelname.lower()} {line}"


class JsonFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        entry = {
            "ts": round(record.created * 1000, 3),
            "level": record.levelname.lower(),
            "msg": record.getMessage(),
        }
        if record.exc_info:
            entry["err"] = self.formatException(record.exc_info)
        # All that is not ASCII is escaped, which a reader of JSON undoes.
        return json.dumps(entry | getattr(record, "fields", {}))


def configure_logging(settings: Settings) -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(
        JsonFormatter() if settings.log_format == "json" else TextFormatter(_goes_to_journald())
    )
    logging.basicConfig(handlers=[handler], level=logging.WARNING, force=True)
    logging.logThreads = logging.logProcesses = logging.logMultiprocessing = False  # no line shows them
    logging._srcfile = None  # nor the caller; the logging HOWTO names this switch
    logging.raiseExceptions = False  # a full disk or a closed pipe is no reason for a traceback
    logging.getLogger("nodeagent").setLevel(
        logging.DEBUG if settings.verbosity >= DEBUG_VERBOSITY else logging.INFO
    )


def _goes_to_journald() -> bool:
    """The variable is inherited, so it counts only if it names our own standard error."""
    try:
        stream = os.fstat(2)
    except OSError:
        return False
    return os.environ.get("JOURNAL_STREAM") == f"{stream.st_dev}:{stream.st_ino}"
