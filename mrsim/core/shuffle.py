"""One reduce attempt's side of the shuffle: a cursor into the log of completed maps."""

from collections.abc import Iterable, Iterator
from itertools import chain, filterfalse

from mrsim.core.log import LogPrefix, MapOutput, OutputLog, Selection
from mrsim.core.names import Attempt

_NO_OUTPUTS = OutputLog()  # `learn` replaces it, and never adds to it


class Shuffle:
    """Decides what to fetch next, one fetch at a time. `log.py` explains positions and reruns.

    Each map with an entry before the cursor is held, is being fetched, or is in `missing`.
    """

    def __init__(self, maps: int) -> None:
        self.maps = maps
        self.log = _NO_OUTPUTS
        self.known = 0  # how much of the log the master has told of
        self.cursor = 0
        self.held = 0  # how many maps it has an output of
        self.complete = not maps  # whether that is all of them
        self.missing: list[tuple[float, tuple[int, ...]]] = []  # since when, and which positions
        self.current: Selection | None = None
        self._asked = 0  # how many outputs `current` has
        # For each fetch: its range, the added positions that it copied, and those that failed.
        # A set of all that is held would take M x R entries in a simulation.
        self._copied: list[tuple[int, int, tuple[int, ...], tuple[int, ...]]] = []
        self._own: set[MapOutput] | None = None

    def progress(self, of_fetch: float) -> float:
        return (self.held + self._asked * of_fetch) / self.maps

    def learn(self, outputs: Iterable[MapOutput]) -> None:
        if type(outputs) is LogPrefix and (outputs.log is self.log or not self.known):
            self._own, self.log = None, outputs.log
            if outputs.length > self.known:
                self.known = outputs.length
            return
        # A plain list, from a coordinator that keeps no log: keep one here.
        if self._own is None:
            self.log = OutputLog(self.log.entries[: self.known])
            self._own = set(self.log.entries)
        told: dict[int, MapOutput] = {}
        for output in outputs:
            told[output.attempt.task.index] = output
            if output not in self._own:
                self._own.add(output)
                self.log.append(output)
        # Lists can arrive out of order, so a lost output may have been taken for the newest.
        # Where a fetch has failed, believe the list that came last.
        for position in self._missed():
            index = self.log.entries[position].attempt.task.index
            if index in told and told[index] != self.log.latest(index):
                self.log.append(told[index])
        self.known = len(self.log.entries)

    def next_fetch(self, retry: bool = False) -> Selection | None:
        """The outputs that are new since the last fetch, and with `retry` those that failed."""
        if self.current is not None or (self.cursor == self.known and not (retry and self.missing)):
            return None
        reruns = self.log.reruns(self.cursor, self.known)
        # Where an output that failed has been made again, fetch the new one in its place.
        added: tuple[int, ...] = ()
        if reruns.replacing and self.missing:
            replaced = reruns.replacing.keys() & self._missed()
            self._forget(replaced)
            added = tuple(map(reruns.replacing.__getitem__, replaced))
        if retry:
            added += tuple(self._missed())
        wanted = Selection(self.log, self.cursor, self.known, reruns.skipped, added)
        self.cursor = self.known
        self._asked = len(wanted)
        self.current = wanted if self._asked else None
        return self.current

    def fetched(self, now: float, failed: frozenset[int]) -> None:
        assert self.current is not None
        wanted, gained = self.current, self._asked - len(failed)
        self.current, self._asked = None, 0
        if not gained and wanted.start == wanted.stop:
            return  # a retry, and all that was missing still is
        added = wanted.added
        newly_failed: tuple[int, ...] = ()
        if added or failed:
            retried = {position for position in added if position < wanted.start}
            self._forget(retried - failed)
            if newly_failed := tuple(sorted(failed - retried)):
                self.missing.append((now, newly_failed))
            added = tuple(filterfalse(failed.__contains__, added))
        if gained:
            self.held += gained
            self.complete = self.held == self.maps
            self._copied.append((wanted.start, wanted.stop, added, newly_failed))

    def inputs(self) -> list[MapOutput]:
        """The outputs that were fetched, in map order."""
        log, held = self.log, list[int]()
        for start, stop, added, failed in self._copied:
            held += set(range(start, stop)).difference(log.reruns(start, stop).skipped, failed)
            held += added
        return sorted(map(log.entries.__getitem__, held), key=lambda o: o.attempt.task.index)

    def failing_since(self, time_s: float) -> tuple[Attempt, ...]:
        overdue = (positions for since_s, positions in self.missing if since_s <= time_s)
        return tuple([self.log.entries[position].attempt for position in chain(*overdue)])

    def _missed(self) -> Iterator[int]:
        return chain(*[positions for _, positions in self.missing])

    def _forget(self, found: set[int]) -> None:
        if found:
            self.missing = [
                (since_s, left)
                for since_s, positions in self.missing
                if (left := tuple(filterfalse(found.__contains__, positions)))
            ]
