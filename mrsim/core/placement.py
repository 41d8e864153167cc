"""Placement policies: which idle map goes to which free slot (§3.4)."""

from collections.abc import Callable, Generator, Iterator, Sequence

from mrsim.core.view import Placement, View


def fill(
    slots: Sequence[str], candidates: Callable[[str], list[int]]
) -> Generator[tuple[int, str], None, list[str]]:
    """Give each slot its first candidate. Returns the slots that had none."""
    empty = []
    for worker in slots:
        if maps := candidates(worker):
            yield maps[0], worker
        else:
            empty.append(worker)
    return empty


class Blind:
    """The next idle map, wherever its split lies."""

    def place(self, view: View, slots: Sequence[str]) -> Iterator[tuple[int, str]]:
        yield from fill(slots, lambda worker: view.idle_maps())


class LocalityFirst:
    """The paper's rule: a map whose split is on the machine, else in its rack, else any."""

    def place(self, view: View, slots: Sequence[str]) -> Iterator[tuple[int, str]]:
        slots = yield from fill(slots, lambda worker: view.idle_maps(worker=worker))
        slots = yield from fill(slots, lambda worker: view.idle_maps(rack=view.rack(worker)))
        yield from fill(slots, lambda worker: view.idle_maps())


class DelayScheduling:
    """Zaharia et al., EuroSys 2010: leave a slot empty for a moment rather than read from afar.

    After `wait_s` with no local launch a map may run in its split's rack, and after as long
    again anywhere. A nearer launch starts the wait anew.
    """

    def __init__(self, wait_s: float = 3.0) -> None:
        self.wait_s = wait_s
        self._level = 0  # of the last launch: 0 on the machine, 1 in the rack, 2 anywhere
        self._skipping_since_s: float | None = None

    def place(self, view: View, slots: Sequence[str]) -> Iterator[tuple[int, str]]:
        levels: list[Callable[[str], list[int]]] = [
            lambda worker: view.idle_maps(worker=worker),
            lambda worker: view.idle_maps(rack=view.rack(worker)),
            lambda worker: view.idle_maps(),
        ]
        for level, candidates in enumerate(levels):
            if view.job.replicas and level > self._level:
                if self._skipping_since_s is None:
                    self._skipping_since_s = view.now
                if view.now - self._skipping_since_s < (level - self._level) * self.wait_s:
                    return
            empty = []
            for worker in slots:
                if maps := candidates(worker):
                    self._level, self._skipping_since_s = level, None
                    yield maps[0], worker
                else:
                    empty.append(worker)
            if not (slots := empty):
                return


PLACEMENTS: dict[str, Callable[[], Placement]] = {
    "blind": Blind,
    "locality": LocalityFirst,
    "delay": DelayScheduling,
}
DEFAULT_PLACEMENT = "locality"
