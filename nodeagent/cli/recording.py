"""`snapshot --record` asks for a frame each second, until the time is up or the user has had enough."""

import contextlib
import signal
import sys
import time
from collections.abc import Callable, Iterator
from urllib.parse import urlencode

from nodeagent.cli import printing
from nodeagent.client import AgentClient, Refused, decode
from nodeagent.model.problem import Problem, Refusal
from nodeagent.model.times import format_age
from nodeagent.server.answers import API
from nodeagent.server.snapshot_answer import Frame, LayersAnswer, SnapshotAnswer
from nodeagent.sim.recording.history import FRAME_SECONDS, NodeHistory
from nodeagent.sim.recording.scenario import is_full
from nodeagent.sim.scenario.units import spell_time

USAGE_SECONDS = 5.0  # stats are costly for the runtime; a new pod gets them sooner, in case it is brief
PATIENCE = 15.0
_ENDING_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


class Watcher:
    def __init__(self, client: AgentClient, node: SnapshotAnswer) -> None:
        self.history = NodeHistory(node)
        self._client = client
        self._began = time.monotonic()
        self._usage_due = 0.0
        self._is_away = self._is_waiting = self._is_ended = False

    def watch(self, seconds: float) -> list[str]:
        """Returns why it ended early, if it did. Raises Refusal only if it cannot begin."""
        try:
            frame = self._ask_for_frame()
        except Refused as refused:
            if refused.status != 404:
                raise
            raise Refusal(Problem("this agent is too old to be recorded", "Restart it.")) from None
        self._began = time.monotonic()
        self.history.add(0, frame)
        with self._ended_by_signals(), contextlib.suppress(KeyboardInterrupt):
            _say(f"Recording {self.history.node.node} for {spell_time(seconds)}. Ctrl-C ends it early.")
            with _progress_bar(seconds) as show:
                while not self._is_over(seconds):
                    self._next_frame(seconds)
                    show(self._elapsed(), self._news())
            if not (self._is_away or self._is_ended):
                with self._waiting():
                    self._learn_layers(PATIENCE)
        if self.history.length >= seconds:
            return []
        why = "was interrupted" if self._is_ended else "lost sight of the node"
        why = "had as many pods and images as a scenario holds" if is_full(self.history) else why
        return [f"The recording {why} after {format_age(self.history.length)} of {spell_time(seconds)}."]

    def _is_over(self, seconds: float) -> bool:
        reached = self._elapsed() if self._is_away else self.history.length
        return reached >= seconds or self._is_ended or is_full(self.history)

    def _elapsed(self) -> float:
        return time.monotonic() - self._began

    def _next_frame(self, seconds: float) -> None:
        history = self.history
        try:
            with self._waiting():
                self._learn_layers(FRAME_SECONDS / 2)
                time.sleep(
                    max(0, min(FRAME_SECONDS - self._elapsed() % FRAME_SECONDS, seconds - self._elapsed()))
                )
                frame = self._ask_for_frame()
        except Refusal as refusal:
            if not self._is_away:
                cause = refusal.problems[0].message.splitlines()[0]
                _say(f"warning: the recording waits for the node: {cause}")
            self._is_away = True
            with self._waiting():
                time.sleep(FRAME_SECONDS)
            return
        self._is_away = False
        history.add(min(self._elapsed(), seconds), frame)
        if any(
            c.age_seconds < 2 * FRAME_SECONDS for pod in frame.pods if not pod.use for c in pod.containers
        ):
            self._usage_due = 0

    def _ask_for_frame(self) -> Frame:
        if with_usage := self._elapsed() >= self._usage_due:
            self._usage_due = self._elapsed() + USAGE_SECONDS
        return decode(
            self._client.request(f"{API}/snapshot/frame?usage={with_usage}", timeout=PATIENCE), Frame
        )

    def _learn_layers(self, seconds: float) -> None:
        """The newest first, and for no longer than `seconds`, so that no frame is missed."""
        history, deadline = self.history, self._elapsed() + seconds
        for image_id in reversed(history.images):
            if image_id not in history.layers:
                path = f"{API}/snapshot/layers?{urlencode({'image': image_id})}"
                try:
                    answer = decode(self._client.request(path, timeout=PATIENCE), LayersAnswer)
                except Refusal:
                    return  # the frame shows whether the node is away
                history.layers[image_id] = answer.layers
                if self._elapsed() > deadline:
                    return

    def _news(self) -> str:
        if self._is_away:
            return "waiting for the agent"
        pods = sum(life.start >= 0 for life in self.history.pods)
        pulls = sum(change.is_pull for change in self.history.changes)
        return f"{pods} new pods, {pulls} pulls, {len(self.history.changes) - pulls} removals"

    @contextlib.contextmanager
    def _waiting(self) -> Iterator[None]:
        """A signal breaks in only here, so that no frame is half added."""
        self._is_waiting = True
        try:
            yield
        finally:
            self._is_waiting = False

    @contextlib.contextmanager
    def _ended_by_signals(self) -> Iterator[None]:
        def end(*_: object) -> None:
            self._is_ended = True
            if self._is_waiting:
                raise KeyboardInterrupt

        with contextlib.ExitStack() as handlers:
            for number in _ENDING_SIGNALS:
                if signal.getsignal(number) != signal.SIG_IGN:  # as under nohup
                    handlers.callback(signal.signal, number, signal.signal(number, end))
            yield


def _say(text: str) -> None:
    with contextlib.suppress(OSError):  # the terminal has gone, which must not cost the recording
        print(printing.plain(text), file=sys.stderr, flush=True)


@contextlib.contextmanager
def _progress_bar(seconds: float) -> Iterator[Callable[[float, str], None]]:
    if not sys.stderr.isatty():
        yield lambda elapsed, news: None
        return
    from rich.console import Console
    from rich.progress import BarColumn, Progress

    columns = BarColumn(), "{task.description}"
    bar = Progress(*columns, console=Console(stderr=True), transient=True, redirect_stdout=False)
    with contextlib.suppress(OSError), bar:
        task = bar.add_task("", total=seconds)
        yield lambda elapsed, news: bar.update(
            task, completed=elapsed, description=f"{format_age(seconds - elapsed)} left; {news}"
        )
