"""Cores, and the computations that share them."""

from dataclasses import dataclass, field

from mrsim_sim.clock import Alarm, Clock
from mrsim_sim.operations import Resume


@dataclass(eq=False)
class SharedCores:
    """The cores of one real host, on which a calibrated cluster may run several workers."""

    count: float
    processors: list["Processor"] = field(default_factory=list)

    def share(self) -> None:
        """When the processors want more cores than there are, all of them slow down alike."""
        busy = [processor for processor in self.processors if processor.running]
        wanted = sum(processor.cores_wanted() for processor in busy)
        # A `tcp` straggler is throttled: it sleeps for part of the time, and competes as a whole
        # process while it is awake. The others share what it leaves.
        spare, others = self.count, wanted
        for processor in busy:
            if 0 < processor.throttle < 1:
                share = min(1, self.count / (wanted + 1 - processor.throttle))
                processor.grant(share, wanted <= 1)
                spare -= share * processor.cores_wanted()
                others -= processor.cores_wanted()
        for processor in busy:
            if not 0 < processor.throttle < 1:
                processor.grant(spare / others if others > spare else 1, wanted <= 1)


class Processor:
    """Each computation gets one of `cores`, or an equal share if there are too few.

    With a `host`, those are only the most that it can use, and it competes for the host's.
    `waiting_share`, `crowding` and `lone_speedup` then apply, as `Cost` defines them.
    """

    def __init__(
        self,
        env: Clock,
        cores: float,
        speed: float,
        host: SharedCores | None = None,
        waiting_share: float = 0.0,
        crowding: float = 0.0,
        lone_speedup: float = 0.0,
    ) -> None:
        self.env, self._cores, self._host = env, cores, host
        self._speed = self._full_speed = speed
        self._waiting_share, self._crowding = waiting_share, crowding
        self._lone_speedup = lone_speedup
        self.running: list[Computation] = []
        if host:
            host.processors.append(self)

    @property
    def throttle(self) -> float:
        return self._speed / self._full_speed

    def set_throttle(self, throttle: float) -> None:
        self._speed = self._full_speed * throttle
        self.share()

    def share(self) -> None:
        if self._host:
            self._host.share()
            return
        count = len(self.running)
        rate = self._speed if count <= self._cores else self._speed * self._cores / count
        for computation in self.running:
            if computation.rate != rate:
                computation.set_rate(rate)

    def cores_wanted(self) -> float:
        return min(len(self.running), self._cores) * (1 - self._waiting_share) * self.throttle

    def grant(self, share: float, alone: bool) -> None:
        """The host gives it this share of the cores that it wants."""
        rate = self._speed * share * min(1, self._cores / len(self.running))
        # Three processes on two cores crowd one of them, and four crowd both.
        rate /= 1 + self._crowding * min(1, 1 / share - 1)
        rate *= 1 + self._lone_speedup * alone
        for computation in self.running:
            if computation.rate != rate:
                computation.set_rate(rate)


class Computation:
    """An operation that takes `cpu_s` seconds on a core of speed 1."""

    __slots__ = ("_alarm", "_cpu", "_env", "_left_s", "_resume", "_since_s", "_total_s", "rate")

    def __init__(self, cpu: Processor, cpu_s: float) -> None:
        self._cpu, self._env = cpu, cpu.env
        self._total_s = self._left_s = cpu_s
        self.rate = self._since_s = 0.0
        self._alarm: Alarm | None = None

    def start(self, resume: Resume) -> None:
        self._resume = resume
        self._cpu.running.append(self)
        self._cpu.share()

    def cancel(self) -> None:
        if self._alarm is not None:
            self._env.cancel(self._alarm)
        self._cpu.running.remove(self)
        self._cpu.share()

    def progress(self) -> float:
        left_s = self._left_s - self.rate * (self._env.now - self._since_s)
        return 1.0 - left_s / self._total_s if left_s > 0.0 else 1.0

    def set_rate(self, rate: float) -> None:
        env = self._env
        if self._alarm is not None:
            env.cancel(self._alarm)
            self._left_s = max(0.0, self._left_s - self.rate * (env.now - self._since_s))
        self._since_s, self.rate = env.now, rate
        self._alarm = env.after(self._left_s / rate, self._done) if rate else None

    def _done(self, _: None) -> None:
        self._alarm = None
        self.cancel()
        self._resume(True)
