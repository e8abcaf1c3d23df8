"""How a feature that only some seeds have joins their workload and their checks."""


class Feature:
    def boot(self):
        """The machine has come up, at first or after a power cut."""

    def add_to(self, pod):
        """Changes the spec of a pod that is about to be made."""

    def check_start(self, run, pod):
        """A container has just been started."""

    def look_over(self):
        """What must always hold. It is asked now and then."""

    def unsettled(self):
        """Yields what must come to hold once the faults have stopped, and does not yet."""
        return ()

    def leaked(self):
        """Yields what is left though no pod is wanted."""
        return ()
