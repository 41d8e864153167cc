"""The message diagram of one run of a coordinator, and the way from it into the code."""

import bdb
import re
import sys
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from types import FrameType
from typing import Any

from mrsim import display
from mrsim.core.messages import Tick
from mrsim.core.names import JobSpec
from mrsim.errors import MrsimError
from mrsim.exploration.candidate import NoAnswer
from mrsim.exploration.debugger.attributes import EventFeeder, Inspection, inspections
from mrsim.exploration.debugger.scenes import Complaint, Scene, Scenes
from mrsim.exploration.isolation import OwnRandom, unattended
from mrsim.exploration.programs import save_requests
from mrsim.programs.master import CoordinatorProgram
from mrsim.runtime.masters import MasterFactory, inside
from mrsim.trace import Trace
from mrsim.trace.records import Exchange

# Looks inside the coordinator of a job, at each of these exchanges.
Inspector = Callable[[JobSpec, Sequence[Exchange]], list[Inspection]]

_DIFFERS = (
    "Given the same events again, the code said something else before this step. If you have "
    "edited it, run the cell that made the diagram again. If not, it depends on a clock, a file or "
    "the order of a set: use `mrsim lab debug` in a terminal."
)
PDB_HELP = "Type `args`, `p NAME`, `n` (next), `s` (step in), `b LINE` and `c` (run to it) or `q`."


class MessageDiagram:
    """It shows itself in a notebook, and `save` writes it as a page that works offline."""

    def __init__(
        self,
        trace: Trace,
        make: MasterFactory | None = None,
        *,
        complaint: Complaint | None = None,
        waived: Collection[str] = (),
        look: Inspector | None = None,
        title: str = "Messages",
        shell_command: str = "",
        debug_call: str = ".debug(",
    ) -> None:
        """`trace` must have the master's events. Without a `complaint`, the rules decide.

        The attributes come from `look`, or else from a master of `make`'s, or are left out.
        `shell_command` and `debug_call` open the debugger, once a step's number is added to them.
        """
        self.trace, self.title = trace, title
        self.shell_command, self.debug_call = shell_command, debug_call
        self.scenes = Scenes(trace, waived, complaint)
        self._make, self._look = make, look

    @property
    def complaint(self) -> Complaint | None:
        return self.scenes.complaint

    @property
    def can_debug(self) -> bool:
        return self._make is not None and not isinstance(self._make, CoordinatorProgram)

    @cached_property
    def inspections(self) -> list[Inspection]:
        """One for each event, up to the first that the coordinator now answers differently."""
        job, exchanges = self.trace.header.spec, self.scenes.exchanges
        if self._look:
            return self._look(job, exchanges)
        with OwnRandom(), unattended():
            return inspections(self._make, job, exchanges) if self._make else []

    def is_quiet(self, scene: Scene) -> bool:
        """A Tick with no commands is still shown if it changes the coordinator in a new way."""
        return scene.quiet and scene.event not in self._eventful_ticks

    @cached_property
    def _eventful_ticks(self) -> set[int]:
        found, seen, shapes = set(), set(), dict[tuple[str, str], str | None]()
        for number, inspection in enumerate(self.inspections[: len(self.scenes.exchanges)]):
            tick = isinstance(self.scenes.exchanges[number].event, Tick)
            for attribute, key, text in inspection.changes or ():
                shape = text and re.sub(r"[\d.]+", "0", text)
                before = shapes.get((attribute, key))
                if tick and before != shape and (attribute, key, before, shape) not in seen:
                    found.add(number)
                seen.add((attribute, key, before, shape))
                shapes[attribute, key] = shape
        return found

    def page(self) -> display.HtmlReport:
        return display.report("diagram_page", self)

    def save(self, path: str | Path) -> None:
        self.page().save(path)

    def _repr_html_(self) -> str:
        return self.page()._repr_html_()

    def __repr__(self) -> str:
        """The steps that are not quiet, as text."""
        lines = []
        for number, scene in enumerate(self.scenes.all, 1):
            if not scene.quiet:
                lines.append(f"{number:4}  {scene.t:7.2f} s  {_line(scene)}")
        if complaint := self.complaint:
            lines += ["", complaint.title, complaint.text]
        return "\n".join(lines)

    def event_at(self, step: int | None) -> int:
        """The number of a step's event. With no step, that of the one that shows the problem."""
        scenes = self.scenes.all
        if not self.scenes.exchanges:
            raise MrsimError("The coordinator got no event in this run, so there is no step.")
        if step is None:
            stop = self.scenes.stop
            return len(self.scenes.exchanges) - 1 if stop is None else scenes[stop].event or 0
        if not isinstance(step, int) or not 1 <= step <= len(scenes):
            raise MrsimError(f"There is no step {step!r}. Give a number from 1 to {len(scenes)}.")
        if (event := scenes[step - 1].event) is None:
            raise MrsimError(
                f"Step {step} is no call of `handle`: {scenes[step - 1].title}. "
                "Give a step at which an event reaches the master."
            )
        return event

    def debug(self, step: int | None = None) -> None:
        """Stop in `handle` under the debugger, at this step, or else where things went wrong."""
        if self._make is None:
            how = f" In a terminal, run: {self.shell_command} N" if self.shell_command else ""
            raise MrsimError(f"This diagram has no coordinator in Python to run.{how}")
        number = self.event_at(step)
        if isinstance(self._make, CoordinatorProgram):
            exchanges = self.scenes.exchanges[: number + 1]
            print(save_requests(self._make.path, self.trace.header.spec, exchanges))
            return
        *earlier, last = self.scenes.exchanges[: number + 1]
        feeder = EventFeeder(self._make, self.trace.header.spec)
        with OwnRandom():
            with unattended():
                if not all(map(feeder.repeats, earlier)):
                    raise MrsimError(_DIFFERS)
            try:
                feeder.prepare(last.event)
            except NoAnswer as error:
                raise MrsimError(str(error)) from None
            at, scene = next(p for p in enumerate(self.scenes.all, 1) if p[1].event == number)
            print(f"Step {at}, at {scene.t:.2f} s: {scene.title}\n{PDB_HELP}", flush=True)
            with inside(feeder.candidate.master) as master, suppress(bdb.BdbQuit):
                _call_under_debugger(master.handle, last)


def _line(scene: Scene) -> str:
    if scene.kind != "event":
        return scene.title
    fates = [f" ({arrow.fate})" if arrow.fate else "" for arrow in scene.arrows]
    said = [
        f"{arrow.label} on {arrow.lane}{fate}" if arrow.lane else arrow.label
        for arrow, fate in zip(scene.arrows[1:], fates[1:], strict=True)
    ]
    return f"{scene.title}{fates[0]}" + (f" -> {', '.join(said)}" if said else "")


def _call_under_debugger(handle: Any, exchange: Exchange) -> None:
    if "IPython" in sys.modules and (shell := sys.modules["IPython"].get_ipython()):
        debugger = shell.InteractiveTB.debugger_cls()  # the one that reads from the notebook
    else:
        from pdb import Pdb

        debugger = Pdb()

    def start(frame: FrameType, event: str, argument: Any) -> Any:
        """Hand the first call over, whether `handle` returns its commands or yields them."""
        debugger.reset()
        debugger.botframe = frame.f_back
        debugger.set_step()
        sys.settrace(debugger.trace_dispatch)
        return debugger.trace_dispatch

    tracer = sys.gettrace()
    sys.settrace(start)
    try:
        list(handle(exchange.t, exchange.event) or ())
    finally:
        sys.settrace(tracer)
