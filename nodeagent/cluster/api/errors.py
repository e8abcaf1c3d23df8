"""How a call to the API server fails. Callers branch on the kind, never on the text."""

from collections import Counter
from random import Random

from nodeagent.backoff import Backoff

_MOST_NAMED = 8


class ApiError(Exception):
    def __init__(self, message: str, status: int = 0) -> None:
        super().__init__(message)
        self.status = status  # 0: no answer came


class Unreachable(ApiError):
    """No usable answer: the network, a deadline, an overloaded or failing server, or no credentials yet.

    The same call may work later. A write may have been carried out all the same.
    """


class Unauthorized(ApiError):
    """Our credentials were refused, even after they were renewed."""


class Forbidden(ApiError):
    """Also the answer for an object that the node authorizer does not link to this node, or not yet."""


class NotFound(ApiError):
    pass


class Conflict(ApiError):
    """The object exists already, has changed, or fails a precondition."""


class Expired(ApiError):
    """The server no longer has the history that a watch or a paged list asked for."""


class Invalid(ApiError):
    """The request itself is wrong; repeating it will not help."""


_KINDS = {401: Unauthorized, 403: Forbidden, 404: NotFound, 409: Conflict, 410: Expired}


def error_for(status: int, message: str) -> ApiError:
    fallback = Invalid if 400 <= status < 500 and status not in (408, 429) else Unreachable
    return _KINDS.get(status, fallback)(message, status)


def retry_backoff(jitter: Random, longest: float = 7.0) -> Backoff:
    """For trying a call again."""
    return Backoff(0.2, longest, jitter)


def listed_counts(counts: Counter[str]) -> str:
    """For a message about many calls or watches that fail alike."""
    named = [name if count == 1 else f"{name} ({count})" for name, count in counts.items()]
    more = len(named) - _MOST_NAMED
    return ", ".join(named[:_MOST_NAMED]) + (f" and {more} more" if more > 0 else "")
