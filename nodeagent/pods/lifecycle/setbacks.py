"""How long a failed step waits, and what the pod's status says meanwhile."""

from nodeagent.backoff import next_delay
from nodeagent.images.puller import ImageError
from nodeagent.model.text import encodable
from nodeagent.pods.lifecycle.state import StepBackoff

PULL_BACK_OFF = "ImagePullBackOff"
FIRST_PULL_DELAY, MAX_PULL_DELAY = 10, 300  # the kubelet's
FIRST_DELAY, MAX_DELAY = 0.5, 10
MESSAGE_BYTES = 4096  # it goes into the pod's status, and the API server limits the size of a pod


def after_failure(reason: str, message: str, earlier: StepBackoff | None, time: float) -> StepBackoff:
    delay = _doubled(earlier, reason, FIRST_DELAY, MAX_DELAY)
    return StepBackoff(reason, _fit(message), delay, time + delay)


def after_image_error(error: ImageError, image: str, earlier: StepBackoff | None, time: float) -> StepBackoff:
    if error.reason in ("ErrImageNeverPull", "InvalidImageName", "ImageInspectError"):
        return after_failure(error.reason, error.message, earlier, time)
    delay = _doubled(earlier, PULL_BACK_OFF, FIRST_PULL_DELAY, MAX_PULL_DELAY)
    message = f'Back-off pulling image "{image}": {error.reason}: {error.message}'
    return StepBackoff(PULL_BACK_OFF, _fit(message), delay, time + delay)


def _fit(message: str) -> str:
    return encodable(message).encode()[:MESSAGE_BYTES].decode(errors="ignore")


def _doubled(earlier: StepBackoff | None, reason: str, first: float, most: float) -> float:
    return next_delay(earlier.delay if earlier and earlier.reason == reason else 0, first, most)
