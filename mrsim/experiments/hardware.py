"""An experiment on real workers: calibrate, let the simulator predict, and only then measure."""

import math
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from random import Random
from typing import Any, ClassVar

import msgspec

from mrsim.calibration.api import Calibration, calibrate
from mrsim.calibration.drift import probe_workers
from mrsim.cluster.model import Cluster
from mrsim.errors import MrsimError
from mrsim.experiments import parts
from mrsim.experiments.folder import CALIBRATION, ResultsFolder
from mrsim.experiments.parts import Values
from mrsim.experiments.provenance import digest, identity_of
from mrsim.experiments.records import RunOutcome
from mrsim.experiments.setups import JobWithInput, Setup, Setups
from mrsim.experiments.sweep import EndedRuns, PlannedRun, PlannedRuns, Sweep, make_run
from mrsim.jobs.cost import Cost
from mrsim.jobs.job import Job
from mrsim.runtime.backend import PREDICTOR, Backend, find_backend
from mrsim.settings import DataSettings, Settings
from mrsim.trace import Trace

# The common settings that choose the workers. A calibrated cluster takes their place.
SHAPE = frozenset({"cluster", "machines", "racks", "oversubscription"})
RUN_S = 1.2  # enough to time a run. Smaller input is repeated, within these limits:
MOST_REPEATS, MOST_BYTES = 200, 300_000_000
RUNS_BETWEEN = 6  # at least, from one timing of a job's tasks to the next


def for_real_workers(values: Values, backend: Backend) -> Values:
    """An arm's values there. The input is copied to the workers' disks, as in a simulation."""
    if values.get("input_size") is not None:
        raise MrsimError(
            f"A job's code reads real data, so {backend.name} takes no `input_size`. Give an "
            "input or a `corpus_size`, or emulate the job with `emulated = true`."
        )
    for key in parts.keys_of("cluster", values):
        raise MrsimError(f"Real workers are what they are, so leave out `cluster.{key}`.")
    for key in ("checkpoint", "resume"):
        if values.get(key) is not None:
            raise MrsimError(f"An experiment resumes from its own folder. Leave out `{key}`.")
    return backend.where_input_lies(placed=True) | values


def one_job(work: JobWithInput) -> Job:
    if not isinstance(work.job, Job):
        raise MrsimError(
            f"{work.job.name} is a chain, and a prediction for real workers is of one job. Leave "
            "--backend out, or give one of its steps as the job."
        )
    return work.job


class RealWorkers:
    """Keeps one set of workers up, for as long as the runs ask for the same hardware."""

    times_jobs = True  # whether `costs_for` has to be asked before each seed
    measures: ClassVar[Any] = Calibration  # what it finds out, and keeps in the folder

    def __init__(self, backend: Backend, folder: ResultsFolder | None) -> None:
        self._backend, self._folder = backend, folder
        self._kept, self._kept_for = ExitStack(), ""
        self._warm: set[str] = set()  # the jobs that have run on these workers
        self.made = 0  # runs
        self.repeats = 1  # of the input, in each run
        self._timed_at: dict[str, int] = {}  # the runs made, when each job was last calibrated
        kind = dict[str, self.measures]  # type: ignore[name-defined]
        self._found = (folder and folder.read(CALIBRATION, kind)) or {}

    def close(self) -> None:
        self._kept.close()

    def _hardware(self, setup: Setup) -> Values:
        """The settings that say which workers there are, and what joins them."""
        names = self._backend.settings_type.cluster_names() - Settings.names() | SHAPE
        return {name: value for name, value in setup.settings.items() if name in names}

    def _hardware_key(self, setup: Setup) -> str:
        return digest(identity_of(self._hardware(setup)))

    def _switch_to(self, setup: Setup) -> None:
        if (key := self._hardware_key(setup)) != self._kept_for:
            self.close()
            self._kept_for, self._warm = key, set()
            settings = self._backend.settings(self._hardware(setup))
            self._kept.enter_context(self._backend.keep_workers(settings))

    def calibrated(self, setups: Setups, may_repeat: bool) -> Setups:
        """Each arm as the simulator will run it: on the measured cluster, at the measured cost."""
        self._setups = self._long_enough(setups) if may_repeat else setups
        return {arm: self._modelled(setup) for arm, setup in self._setups.items()}

    def costs_for(self, seed: int) -> dict[str, Cost | None]:
        """Each arm's cost for one seed. It is measured again just before that seed's runs.

        A machine's speed drifts, and one calibration would pass its few seconds' luck on to every
        prediction. Each is saved, so that a resumed experiment keeps what it had predicted.
        """
        found, costs = self._found, {}
        for arm, setup in self._setups.items():
            key = self._key(setup)
            if (name := f"{key}/{seed}") not in found:
                *earlier, latest = (each for known, each in found.items() if known.startswith(key))
                timed_at = self._timed_at.get(key, -RUNS_BETWEEN if earlier else 0)
                due = self.made - timed_at >= RUNS_BETWEEN
                self._keep(name, self._calibrate(setup, latest.cluster) if due else latest)
            costs[arm] = found[name].cost
        return costs

    def _key(self, setup: Setup) -> str:
        return f"{self._hardware_key(setup)}-{digest(setup.work.described)}"

    def _keep(self, name: str, found: Calibration | Cluster) -> None:
        self._found[name] = found
        if self._folder:
            self._folder.write(CALIBRATION, msgspec.json.encode(self._found))

    def _modelled(self, setup: Setup) -> Setup:
        workers, key, found = self._hardware_key(setup), self._key(setup), self._found
        if key not in found:
            known = (each.cluster for name, each in found.items() if name.startswith(workers))
            self._keep(key, self._calibrate(setup, next(known, None)))
        cluster, cost = found[key]
        settings = {k: v for k, v in setup.settings.items() if k in Settings.names() - SHAPE}
        return replace(setup, settings=settings | {"cluster": cluster}, cost=cost)

    def _long_enough(self, setups: Setups) -> Setups:
        """The arms with their input repeated, all alike, until a run can be timed well."""
        first = self._modelled(next(iter(setups.values())))
        machines = first.settings["cluster"].machines
        tasks = {"maps": 4 * sum(m.map_slots for m in machines), "reduces": len(machines)}
        kept = {k: v for k, v in first.settings.items() if k in {"cluster", *DataSettings.names()}}
        outcome, _ = make_run(
            PlannedRun(replace(first, settings=kept | tasks), find_backend(PREDICTOR))
        )
        sizes = (s.work.size_bytes for s in setups.values() if isinstance(s.work, JobWithInput))
        most = min(MOST_REPEATS, MOST_BYTES // max(sizes))
        self.repeats = max(1, min(most, math.ceil(RUN_S / outcome.measures.makespan_s)))
        return {
            arm: replace(setup, work=setup.work.repeated(self.repeats))
            for arm, setup in setups.items()
            if isinstance(setup.work, JobWithInput)
        }

    def _calibrate(self, setup: Setup, known: Cluster | None) -> Calibration:
        """With a cluster that is `known` already, only the job's cost is measured."""
        work = setup.work
        assert isinstance(work, JobWithInput)
        job = one_job(work)
        self._switch_to(setup)
        self._timed_at[self._key(setup)] = self.made
        settings = {k: v for k, v in setup.settings.items() if k in ("encoding", "memory")}
        settings |= self._hardware(setup) | ({"cluster": known} if known else {})
        with work.opened() as found:
            return calibrate(job, found, backend=self._backend, keep_pairs=False, **settings)

    def measure(self, sweep: Sweep, setups: Setups, predicted: PlannedRuns) -> PlannedRuns:
        """The predicted runs again, with the same seeds and faults, one at a time."""
        runs = {
            at: replace(
                planned,
                setup=replace(setups[planned.arm], work=planned.setup.work),
                backend=self._backend,
            )
            for at, planned in predicted.items()
        }
        # Hardware by hardware, to start workers seldom. Within that seed by seed, and the arms in
        # a shuffled order, so that neither drift nor the run before favours any of them.
        keys = {arm: self._hardware_key(setup) for arm, setup in setups.items()}
        order = list(keys.values())

        def place(run: PlannedRun) -> tuple[int, int, float]:
            return order.index(keys[run.arm]), run.seed, Random(f"{run.seed}/{run.arm}").random()

        sweep.make(sorted(runs.values(), key=place), partial(self._in_turn, sweep, predicted))
        return runs

    def _in_turn(self, sweep: Sweep, predicted: PlannedRuns, runs: list[PlannedRun]) -> EndedRuns:
        for index, planned in enumerate(runs):
            self._switch_to(planned.setup)
            prediction = predicted[planned.arm, planned.seed]
            # A slow disk or link runs at a share of the rate that was measured, as predicted.
            cluster = prediction.setup.settings["cluster"]
            made = self._make(planned, cluster, sweep.outcome(prediction))
            self.made += 1
            yield index, made

    def _make(
        self, planned: PlannedRun, cluster: Cluster, predicted: RunOutcome
    ) -> tuple[RunOutcome, Trace | None]:
        if (work := digest(planned.setup.work.described)) not in self._warm:
            self._warm.add(work)  # a job's first run also pays for loading its code
            make_run(replace(planned, faults=()), cluster=cluster)
        probe = probe_workers(self._backend, self._hardware(planned.setup), cluster)
        outcome, trace = make_run(planned, cluster=cluster)
        return msgspec.structs.replace(outcome, **probe._asdict()), trace
