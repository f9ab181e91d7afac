"""The clocks that every test is given, and how long to run them."""

from dataclasses import dataclass

from ..plan import Clock


@dataclass(frozen=True)
class Clocks:
    clock: Clock
    simulator: Clock
    """The virtual clock, whichever the other is."""
    duration_s: float
    """Of one polling cell."""

    @property
    def is_real(self) -> bool:
        """If so, tests with a fixed number of trials make fewer."""
        return self.clock is not self.simulator
