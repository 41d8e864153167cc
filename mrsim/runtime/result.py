"""What a finished job gives back."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

from mrsim.errors import MrsimError
from mrsim.trace import Summary, Trace, summarise

if TYPE_CHECKING:
    from mrsim.jobs.store import Output


@dataclass(repr=False)
class Result:
    trace: Trace
    _output: "Output | None" = None

    @property
    def output(self) -> "Output":
        if self._output is None:
            raise MrsimError("A simulation of sizes has no output. Use mrsim.run for real data.")
        return self._output

    def pairs(self) -> Iterator[tuple[Any, Any]]:
        """Exactly the objects that the reducers yielded, part by part."""
        return iter(self.output.pairs())

    @cached_property
    def summary(self) -> Summary:
        return summarise(self.trace)

    @property
    def makespan_s(self) -> float:
        return self.trace.duration_s

    @property
    def counters(self) -> dict[str, int]:
        return self.summary.counters

    def __repr__(self) -> str:
        s = self.summary
        return (
            f"<Result of {s.job} on {s.backend}: {s.makespan_s:.3g} s "
            f"{'simulated' if s.simulated else 'measured'}, M={s.maps}, R={s.reduces}, "
            f"crashes={s.crashes}>"
        )
