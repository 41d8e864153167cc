"""State that Python keeps once for a process: the environment, the locale, `decimal`'s context,
and the global generators of `random` and NumPy.

What a job file sets is noted in its modules, and undone when it has loaded. What the calling
program has set is read when it submits the job. Both travel with the job's `Snapshot`. Each
attempt starts with them, and what it changes is undone.

A seeded generator gives each task a stream of its own, the same in every attempt. If each began
with the seed itself, a hundred maps of a simulation would all make the same throws.
"""

import decimal
import hashlib
import locale
import os
import random
import sys
import time
from collections.abc import Callable, Container, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cache
from importlib import import_module
from typing import Any

from mrsim.usercode import at_import
from mrsim.usercode.errors import TaskError

_LOCALES = ("LC_COLLATE", "LC_MONETARY", "LC_NUMERIC", "LC_TIME")  # "C" until a program sets them
_STATE_WORDS = 624  # of a Mersenne Twister's state, which is renewed when they have all been drawn
_RENEWALS = 1600  # half a million calls of `random()`


@dataclass(frozen=True)
class ProcessState:
    """It holds only what has been set."""

    environment: Mapping[str, str | None] = field(default_factory=dict)  # None if deleted
    locales: Mapping[str, str] = field(default_factory=dict)
    decimal: Mapping[str, Any] = field(default_factory=dict)
    generators: Mapping[str, Any] = field(default_factory=dict)  # the states of the seeded ones
    step: int = 0  # of a chain, whose jobs must not draw the same numbers either

    def __or__(self, later: "ProcessState") -> "ProcessState":
        parts = {n: v | getattr(later, n) for n, v in vars(self).items() if n != "step"}
        return ProcessState(**parts, step=later.step)

    def __bool__(self) -> bool:
        return bool(self.environment or self.locales or self.decimal or self.generators)

    @classmethod
    def of_caller(cls, named: Container[str]) -> "ProcessState":
        """The environment may hold secrets, so only changes to the `named` variables count."""
        usual = cls(at_import.ENVIRONMENT, dict.fromkeys(_LOCALES, "C"), _fields(decimal.Context()))
        return _now().since(replace(usual, generators={"random": at_import.RANDOM}), named)

    def since(self, earlier: "ProcessState", named: Container[str]) -> "ProcessState":
        environment = _changes(earlier.environment, self.environment)
        generators = {n: s for n, s in self.generators.items() if s != earlier.generators.get(n)}
        if "random" in generators and _leads_to(earlier.generators["random"], generators["random"]):
            del generators["random"]
        return ProcessState(
            {name: value for name, value in environment.items() if name.upper() in named},
            _changes(earlier.locales, self.locales),
            _changes(earlier.decimal, self.decimal),
            generators,
        )

    @contextmanager
    def for_task(self, task: str | None) -> Iterator[None]:
        """Set this state for a while. Without a task, the generators get random seeds."""
        if "numpy" in self.generators:
            import_module("numpy.random")
        with _restoring():
            self._set()
            for name in ("random", "numpy"):
                state = self.generators.get(name) if task else None
                if state and task == "map 0" and not self.step:  # as a plain program would go on
                    _set_generator(name, state)
                else:
                    _seed(name, f"{state} {self.step} {task}".encode() if state else os.urandom(16))
            yield

    @contextmanager
    def noting(
        self, named: Container[str], keep: Callable[["ProcessState"], None]
    ) -> Iterator[None]:
        """Run a job file's own code. `keep` is then given this state, with what that code set.

        A variable that the file does not name stays set, since a library set it when imported.
        """
        before = _now()
        try:
            self._set()
            for name, state in self.generators.items():
                _set_generator(name, state)
            yield
        finally:
            now = _now()
            drawn = {name: now.generators[name] for name in self.generators.keys() & now.generators}
            keep(own := self | ProcessState(generators=drawn) | now.since(before, named))
            environment = {name: before.environment.get(name) for name in own.environment}
            replace(before, environment=environment)._set()
            for name in own.generators:
                _set_generator(name, before.generators.get(name))

    def _set(self) -> None:
        for name, value in self.environment.items():
            os.environ.pop(name, None) if value is None else os.environ.update({name: value})
        if "TZ" in self.environment and sys.platform != "win32":
            time.tzset()
        for name, value in _changes(_locales(), {**_locales(), **self.locales}).items():
            try:
                locale.setlocale(getattr(locale, name), value)
            except locale.Error:
                raise TaskError(f"This host lacks the job's locale, {value}. Install it.") from None
        fields = dict(_fields(decimal.getcontext()), **self.decimal)
        fields["traps"] = [getattr(decimal, name) for name in fields["traps"]]
        decimal.setcontext(decimal.Context(**fields))

    def move_on(self) -> None:
        """Draw from the caller's seeded generators, so that its next job gets other numbers."""
        if "random" in self.generators:
            random.random()
        if "numpy" in self.generators:
            sys.modules["numpy.random"].random()


def _now() -> ProcessState:
    generators: dict[str, Any] = {"random": random.getstate()}
    if (numpy := sys.modules.get("numpy.random")) and numpy.get_bit_generator().seed_seq is None:
        name, words, *rest = numpy.get_state()  # `seed` clears `seed_seq`
        generators["numpy"] = (name, tuple(words.tolist()), *rest)
    return ProcessState(dict(os.environ), _locales(), _fields(decimal.getcontext()), generators)


def _locales() -> dict[str, str]:
    return {name: locale.setlocale(getattr(locale, name)) for name in _LOCALES}


def _fields(context: decimal.Context) -> dict[str, Any]:
    names = ("prec", "rounding", "Emin", "Emax", "capitals", "clamp")
    traps = sorted(signal.__name__ for signal, is_set in context.traps.items() if is_set)
    return {name: getattr(context, name) for name in names} | {"traps": traps}


def _changes(earlier: Mapping[str, Any], later: Mapping[str, Any]) -> dict[str, Any]:
    names = sorted({*earlier, *later})
    return {name: later.get(name) for name in names if earlier.get(name) != later.get(name)}


def _leads_to(earlier: Any, later: Any) -> bool:
    """Whether drawing numbers explains a change of `random`'s state. If not, it was seeded."""
    twin = random.Random(0)
    twin.setstate(earlier)
    for _ in range(_RENEWALS):
        if twin.getstate()[1][:_STATE_WORDS] == later[1][:_STATE_WORDS]:
            return True
        twin.getrandbits(32 * _STATE_WORDS)
    return False


def _set_generator(name: str, state: Any) -> None:
    if name == "random":
        random.setstate(state)
        return
    numpy = import_module("numpy.random")
    if state:
        numpy.seed(0)  # which marks it as seeded
        numpy.set_state(state)
    else:
        numpy.set_bit_generator(numpy.MT19937())


def _seed(name: str, seed: bytes) -> None:
    digest = hashlib.sha256(seed).digest()
    if name == "random":
        random.seed(digest)
    elif numpy := sys.modules.get("numpy.random"):
        numpy.seed(list(digest))


@contextmanager
def _restoring() -> Iterator[None]:
    """Undo what is done to the process inside."""
    environment, locales, state = dict(os.environ), _locales(), random.getstate()
    if numpy := sys.modules.get("numpy.random"):
        generator, numpys_state = numpy.get_bit_generator(), numpy.get_state(legacy=False)
        numpy.set_bit_generator(_spare_generator())  # so that the caller's is not marked as seeded
    with decimal.localcontext():
        try:
            yield
        finally:
            ProcessState(_changes(dict(os.environ), environment), locales)._set()
            random.setstate(state)
            if numpy:
                numpy.set_bit_generator(generator)
                numpy.set_state(numpys_state)
            elif "numpy.random" in sys.modules:
                _set_generator("numpy", None)


@cache
def _spare_generator() -> Any:
    return sys.modules["numpy.random"].MT19937()
