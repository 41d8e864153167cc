"""A machine's cores. Each computation gets one, or an equal share if there are too few."""

import simpy

from mrsim_sim.flows import Resume


class Processor:
    def __init__(self, env: simpy.Environment, cores: float, speed: float) -> None:
        self.env, self._cores, self._speed = env, cores, speed
        self.running: list[Compute] = []

    def set_speed(self, speed: float) -> None:
        self._speed = speed
        self.share()

    def share(self) -> None:
        count = len(self.running)
        rate = self._speed if count <= self._cores else self._speed * self._cores / count
        for compute in self.running:
            if compute.rate != rate:
                compute.set_rate(rate)


class Compute:
    __slots__ = ("_alarm", "_cpu", "_left_s", "_resume", "_since_s", "_total_s", "rate")

    def __init__(self, cpu: Processor, cpu_s: float) -> None:
        self._cpu = cpu
        self._total_s = self._left_s = cpu_s
        self.rate = self._since_s = 0.0
        self._alarm: simpy.Event | None = None

    def start(self, resume: Resume) -> None:
        self._resume = resume
        self._cpu.running.append(self)
        self._cpu.share()

    def cancel(self) -> None:
        self._silence()
        self._cpu.running.remove(self)
        self._cpu.share()

    def progress(self) -> float:
        return 1 - self._left_at(self._cpu.env.now) / self._total_s if self._total_s else 1.0

    def set_rate(self, rate: float) -> None:
        env = self._cpu.env
        now = env.now
        if self._alarm:
            self._left_s = self._left_at(now)
            self._silence()
        self._since_s, self.rate = now, rate
        if rate:
            self._alarm = env.timeout(self._left_s / rate)
            self._alarm.callbacks.append(self._done)

    def _left_at(self, now: float) -> float:
        return max(0.0, self._left_s - self.rate * (now - self._since_s))

    def _silence(self) -> None:
        if self._alarm:
            self._alarm.callbacks.clear()
            self._alarm = None

    def _done(self, _: simpy.Event) -> None:
        self._alarm = None
        self.cancel()
        self._resume(True)
