"""How a demo says which lab it runs in."""

from contextlib import contextmanager

from tests.support.parity.side import started


class Alone:
    def __init__(self, **options):
        self.options = options

    def __call__(self, demo):
        demo.lab = self
        return demo

    def open(self, agent):
        return started(agent, **self.options)


class Shared(Alone):
    def __init__(self, settings=None, flags=(), prepare=None, **options):
        """`prepare(side)` runs before the agent starts."""
        super().__init__(**options)
        self.settings, self.flags, self.prepare = settings, flags, prepare

    @contextmanager
    def open(self, agent):
        with super().open(agent) as side:
            if self.prepare:
                self.prepare(side)
            side.start(*self.flags, settings=self.settings)
            if side.cluster:
                side.cluster.wait_for_node(timeout=120)
            yield side


def alone(**options):
    return lambda demo: Alone(**options)(demo)
