"""One attempt under `--worker`, where the user's own code writes, fetches and merges the files."""

from collections.abc import Callable
from typing import Any

from mrsim.core.messages import FetchFailed
from mrsim.core.steps import Fetch, Fetched, StartReduce
from mrsim_tcp.machine.attempt import StepEnd, WorkerAttempt
from mrsim_tcp.machine.calls import RunTask
from mrsim_tcp.machine.custom.fetch import FetchRelay


class CustomAttempt(WorkerAttempt):
    def __init__(self, *usual: Any, report: Callable[[FetchFailed], None]) -> None:
        super().__init__(*usual)
        self._report = report

    async def _fetch(self, step: Fetch) -> StepEnd:
        """Nothing is copied here. The user's reduce starts when every map has an output."""
        self._doing("wait")
        return Fetched(self.attempt)

    async def _reduce(self, step: StartReduce) -> StepEnd:
        job, inputs, index = self._job, step.inputs(), self.attempt.task.index
        call = RunTask(index, str(self.attempt), self._folder, (), segments=[])
        call.fetch_timeout_s = job.timeout_s
        relay = FetchRelay(job, index, inputs)
        try:
            reply = await self._compute(call, relay.answer)
        finally:
            await relay.close()
        if reply.gave_up is not None:
            lost = inputs[reply.gave_up]
            self._report(FetchFailed(job.name, self.attempt, (lost.attempt,)))
            reply.error = f"It gave up fetching {lost.attempt} from {lost.worker}."
        return await self._end_reduce(reply, inputs)
