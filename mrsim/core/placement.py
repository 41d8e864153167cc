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


PLACEMENTS: dict[str, Callable[[], Placement]] = {"blind": Blind, "locality": LocalityFirst}
DEFAULT_PLACEMENT = "locality"
