"""The rules of the `coordinator` and `recovery` handouts, by the names that they have there."""

from typing import Literal

from msgspec import Struct

from mrsim.core.names import Attempt, Task
from mrsim.trace.rules import TRACE_RULES

PROMPT_BEATS = 3  # what the handouts mean by "promptly"

RULES = {
    "commands": "Your code answers every event with commands, and raises no error.",
    "attempts": "Each attempt has a new number and the job's epoch, and is on one worker.",
    "one-commit": TRACE_RULES["one-commit"],
    "all-committed": TRACE_RULES["all-committed"],
    "slots": TRACE_RULES["slots"],
    "counters": TRACE_RULES["counters"],
    "ends": TRACE_RULES["ends"],
    "no-waste": "Work is given up or done again only if it was lost.",
    "one-attempt": "A task has one attempt at a time, and each that is given up gets a Kill.",
    "results": "A finished attempt is committed promptly, and so is a finished job.",
    "busy": "No slot stays free while a task is waiting for one.",
    "outputs": "A reduce is told only of finished maps, each with the worker that ran it.",
    "silence": "A silent worker's attempts are given up promptly, and it gets no more work.",
    "limit": "A task's `max_attempts`-th failure of its own code fails the job, with that error.",
    "lost-output": "The committed maps of a worker that fails are revoked promptly.",
    "unlisted": "An attempt that heartbeats have not listed for `timeout_s` is given up promptly.",
    "strays": "An attempt that a heartbeat lists, and that is not waited for, is killed promptly.",
    "restart": "What a worker held before it restarted is given up promptly.",
    "fetch": "An output that a reduce cannot fetch is revoked promptly.",
    "checkpoints": "A new master keeps the commits that stood when the old one crashed.",
}

# The other rules cannot be waived: the job's output or the monitor's own records depend on them.
WAIVABLE = (
    "no-waste", "one-attempt", "results", "busy", "silence", "limit", "lost-output", "unlisted",
    "strays", "restart", "fetch",
)  # fmt: skip

CommandName = Literal["Run", "Kill", "Commit", "Revoke", "Finish", "Fail"]
Target = Attempt | Task | str  # a string is a worker, and the empty one is the job


class Permission(Struct, frozen=True):
    """Something that the coordinator may say now."""

    command: CommandName
    target: Target
    why: str


class Duty(Struct, frozen=True, array_like=True, gc=False):
    """Something that the coordinator must say by `due_s`, unless its cause goes away first."""

    rule: str
    command: CommandName
    target: Target
    why: str
    since_s: float  # when it could know
    due_s: float


class Breach(Struct, frozen=True):
    """A rule that was broken."""

    rule: str  # a key of RULES
    t: float
    text: str
    tasks: tuple[str, ...] = ()  # those whose events tell the story

    def __str__(self) -> str:
        return f"Broken rule: {RULES[self.rule]}\nAt {self.t:.2f} s: {self.text}"
