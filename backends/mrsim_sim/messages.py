"""Messages between master and workers, which faults may delay, lose or duplicate."""

from collections.abc import Callable
from functools import partial
from typing import Any, TypeVar

from mrsim.cluster.conditions import Conditions
from mrsim.trace.records import Fate
from mrsim_sim.clock import Clock

T = TypeVar("T")

# Is told of a message that went astray: its machine, itself, its fate and, on arrival, its start.
NoteMishap = Callable[[str, Any, Fate, float | None], None]
Batch = list[tuple[Callable[[Any], None], Any]]  # messages, each after its receiver


class Messenger:
    """All messages that arrive at one instant share one alarm, which saves time."""

    def __init__(
        self,
        env: Clock,
        conditions: Conditions,
        latency_s: float,
        note: NoteMishap | None = None,
    ) -> None:
        self._note = note
        self._env, self._conditions, self._latency_s = env, conditions, latency_s
        self._batches: dict[float, Batch] = {}  # by their time of arrival
        self._latest: Batch = []  # that of the messages sent at `_sent_s`, until it arrives
        self._sent_s = -1.0

    def send(
        self, receive: Callable[[T], None], machine: str, message: T, kind: type | None = None
    ) -> None:
        """Call `receive` when the message arrives. `machine` is the end that is not the master.

        `kind` is the class of a message that is sent in a tuple.
        """
        if self._conditions.messages_on_time:
            if self._env.now != self._sent_s:
                self._sent_s, self._latest = self._env.now, self._batch(self._latency_s)
            self._latest.append((receive, message))
            return
        delays_s = self._conditions.deliveries(machine, kind or type(message))
        if (note := self._note) and not delays_s:
            note(machine, message, "lost", None)
        for copy, extra_s in enumerate(delays_s):
            arrive = receive
            if note and (copy or extra_s):
                fate: Fate = "repeated" if copy else "late"
                note(machine, message, fate, None)
                arrive = partial(self._arrive, machine, fate, self._env.now, receive)
            self._batch(self._latency_s + extra_s).append((arrive, message))

    def _batch(self, delay_s: float) -> Batch:
        arrives_s = self._env.now + delay_s
        if (batch := self._batches.get(arrives_s)) is None:
            batch = self._batches[arrives_s] = []
            self._env.after(delay_s, self._deliver)
        return batch

    def _arrive(
        self, machine: str, fate: Fate, sent_s: float, receive: Callable[[T], None], message: T
    ) -> None:
        assert self._note
        self._note(machine, message, fate, sent_s)
        receive(message)

    def _deliver(self, _: object) -> None:
        self._sent_s = -1.0  # with no latency, `_latest` may be the batch that arrives now
        for receive, message in self._batches.pop(self._env.now):
            receive(message)
