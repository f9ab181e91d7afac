"""What the module was given on its plaintext port, and so may put on the line once."""


class OfferedFrames:
    def __init__(self) -> None:
        self._frames: list[bytes] = []

    def add(self, frame: bytes) -> None:
        self._frames.append(frame)

    def take(self, carried: bytes) -> list[bytes] | None:
        """The frames that a payload with these octets completes. None if they were not given."""
        if carried not in self._frames:
            return None
        self._frames.remove(carried)
        return [carried]


class OfferedStream(OfferedFrames):
    """In transparent mode a module cuts where it likes, and may lose what waited too long."""

    def __init__(self) -> None:
        super().__init__()
        self._passed = 0  # octets of `_frames` that were carried or lost
        self._unbroken_from = 0

    def take(self, carried: bytes) -> list[bytes] | None:
        at = b"".join(self._frames).find(carried, self._passed)
        if at < 0:
            return None
        if at > self._passed:
            self._unbroken_from = at
        self._passed = at + len(carried)
        completed = []
        while self._frames and len(self._frames[0]) <= self._passed:
            frame = self._frames.pop(0)
            completed += [frame] * (self._unbroken_from <= 0)
            self._passed -= len(frame)
            self._unbroken_from -= len(frame)
        return completed
