"""Simulated time."""

from collections.abc import Callable
from heapq import heappop, heappush
from typing import Any

import simpy
from simpy.events import NORMAL

Alarm = int  # a call's number among the events, by which it can be cancelled


class Clock(simpy.Environment):
    """SimPy's environment, with alarms, and a last word for the model in each instant.

    Most of what happens is one call at one time. Such an *alarm* waits in SimPy's queue, in turn
    with the events of processes, but without an `Event` object, which costs three more calls.
    """

    # SimPy's `now` is a property, and a run reads it fifty times for each attempt.
    __slots__ = ("_cancelled", "before_moving_on", "now")
    now: float
    _queue: list[Any]

    def __init__(self) -> None:
        super().__init__()
        self.now = 0
        self.before_moving_on: Callable[[], None] | None = None  # is called once, and then unset
        self._cancelled: set[Alarm] = set()

    def after(self, delay_s: float, call: Callable[[Any], None], value: Any = None) -> Alarm:
        """Call `call(value)` after the delay."""
        alarm = next(self._eid)
        heappush(self._queue, (self.now + delay_s, NORMAL, alarm, call, value))
        return alarm

    def cancel(self, alarm: Alarm) -> None:
        self._cancelled.add(alarm)

    def run_while(self, goes_on: Callable[[], object]) -> None:
        queue, cancelled = self._queue, self._cancelled
        while goes_on():
            if (last_word := self.before_moving_on) and (not queue or queue[0][0] > self.now):
                self.before_moving_on = None
                last_word()
            if len(queue[0]) == 4:  # one of SimPy's events
                self.now = self.peek()
                self.step()
                continue
            now, _, alarm, call, value = heappop(queue)
            self.now = self._now = now
            if alarm in cancelled:
                cancelled.remove(alarm)
            else:
                call(value)
