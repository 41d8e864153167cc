"""`mrsim.experiment`."""

from collections.abc import Iterator
from concurrent.futures import Executor
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from mrsim.errors import MrsimError
from mrsim.experiments import paper, spec
from mrsim.experiments.batches import Batches
from mrsim.experiments.design import make_design
from mrsim.experiments.emulation import EmulatedWorkers, emulated_setups
from mrsim.experiments.folder import ResultsFolder, make_manifest
from mrsim.experiments.hardware import RealWorkers, for_real_workers, one_job
from mrsim.experiments.queues import mesos
from mrsim.experiments.records import RunOutcome
from mrsim.experiments.reporting import notes
from mrsim.experiments.reporting.predictions import prediction_notes
from mrsim.experiments.result import ExperimentResult
from mrsim.experiments.setups import JobWithInput, Setup, Setups, WatchedFiles, make_setups
from mrsim.experiments.sweep import OnProgress, PlannedRuns, Sweep
from mrsim.runtime.backend import PREDICTOR, Backend, find_backend
from mrsim.runtime.parallel import open_executor
from mrsim.runtime.progress import notebook_bars


def experiment(
    source: str | Path | None = None,
    *,
    backend: str | Backend = "sim",
    output: str | Path | None = None,
    under: str | Path | None = None,
    overwrite: bool = False,
    executor: Executor | None = None,
    scheduler: str | None = None,
    processes: int | None = None,
    progress: OnProgress | None = None,
    **settings: Any,
) -> ExperimentResult:
    """Compare arms over many seeds, each seed's faults being the same for all arms.

    `source` is a named experiment or a TOML file. The other keywords are the keys of such a
    file, and take its values' place: `job`, `input`, `seeds`, `vary={"maps": [10, 20]}`,
    `arms={"name": {...}}`, and the settings of `mrsim.run`. With neither a source nor anything
    to vary, the experiment is `failures`.

    Without `seeds`, each arm gets as many as its findings need, for up to `time_limit_s`.

    Results are saved in the folder `output`, or in one inside `under` that is named for the
    experiment; a run that is saved there is not made again. Runs are spread over this machine's
    cores, or over `executor`, or over the Dask cluster at the address `scheduler`.
    """
    engine = find_backend(backend)
    if not engine.schedules:
        raise MrsimError(
            f"An experiment compares ways to schedule, and {engine.name} has only its own. "
            "Use --backend sim or tcp."
        )
    real = not engine.simulated
    simulator = find_backend(PREDICTOR) if real else engine
    given = {key: value for key, value in settings.items() if value is not None}
    file = spec.find_experiment(source, given)
    name, curves, departure = file.stem if file else "experiment", None, None
    if file == paper.FILE:
        if real:
            raise MrsimError("The paper's 1,800 machines are only simulated. Leave --backend out.")
        read = paper.read_curves(given.pop("input")) if "input" in given else {}
        departure = paper.departure_note(given)
        curves = None if departure else read

    # A mistake is said to be in the user's file only where no keyword can have caused it.
    own_file = source if file and file.parent != spec.NAMED else None
    schema = spec.Schema(engine.settings_type)
    table, options = spec.read_file(file, given, schema)
    with _naming(None if given.keys() & spec.FILE_KEYS else own_file):
        written = spec.make_spec(table, options, schema, real)
        design = make_design(written, schema)
    with _naming(None if given.keys() - set(spec.OF_SEEDS) else own_file):
        values, watched = design.values, WatchedFiles()
        if real and any(each.get("queue") is not None for each in values.values()):
            raise MrsimError("An experiment with a `queue` is only simulated. Leave --backend out.")
        if written.emulated:
            setups = emulated_setups(values, engine, simulator, watched)
        else:
            values = {a: for_real_workers(v, engine) if real else v for a, v in values.items()}
            setups = make_setups(values, engine, watched)
        for setup in setups.values() if real else ():
            _check_on_workers(setup, engine, design.seeds, written.emulated)

    if curves is not None:
        design = replace(design, criteria=paper.criteria(design.criteria))

    with ExitStack() as stack:
        bars = stack.enter_context(notebook_bars())
        pool = stack.enter_context(open_executor(executor, scheduler, processes))
        folder = None
        if (place := under if output is None else output) is not None:
            manifest = make_manifest(name, engine, simulator, design, setups)
            folder = ResultsFolder(place)
            folder = folder.subfolder_for(manifest) if output is None else folder
            _check_outside_input(folder.path, setups)
            folder.claim(manifest, overwrite)
            stack.callback(folder.remove_if_unused)
        sweep = Sweep(folder, watched, progress or (bars.count if bars else None))
        kind = EmulatedWorkers if written.emulated else RealWorkers
        workers = stack.enter_context(closing(kind(engine, folder))) if real else None
        batches = Batches(design, setups, sweep, simulator, pool, workers)
        in_time = batches.run(written.time_limit_s, folder.seeds_by_rule() if folder else {})

    runs, predicted = batches.in_order(), batches.predicted
    records = sweep.records(design, runs, predicted)
    remarks = [] if in_time else [notes.out_of_time(written.time_limit_s, saved=bool(folder))]
    remarks += notes.notes_on(design, records)
    if file == mesos.FILE:
        remarks += mesos.notes_beside_mesos(given, records)
    if workers:
        pairs: dict[str, list[tuple[RunOutcome, RunOutcome]]] = {arm: [] for arm in setups}
        for at, run in runs.items():
            pairs[at[0]].append((sweep.outcome(predicted[at]), sweep.outcome(run)))
        remarks += prediction_notes(records, pairs, list(sweep.traces.values()), workers.repeats)
    shown, shown_predicted = _traced(runs), _traced(predicted)
    result = ExperimentResult(
        name=name,
        backend=engine.name,
        question=written.question,
        about=notes.about(design, setups, records, written.emulated),
        notes=[*remarks, departure] if departure else remarks,
        comparisons=notes.comparisons_with_settings(design, setups, engine, records),
        criteria=design.criteria,
        records=records,
        traces={arm: sweep.traces[key] for arm, key in shown.items()},
        predicted_traces={arm: sweep.traces[key] for arm, key in shown_predicted.items()},
        paper_curves=curves,
        folder=folder.path if folder else None,
    )
    if folder:
        folder.save_tables(result, written, shown, shown_predicted)
        folder.save_pictures(result)
    if sweep.reused:  # it is about this call, and so is not saved
        result.notes.append(
            f"{len(sweep.reused):,} of {len(sweep.done):,} runs were already saved. To make them "
            "again, pass --overwrite."
        )
    return result


@contextmanager
def _naming(file: str | Path | None) -> Iterator[None]:
    """Say which file a mistake is in, unless a traceback does."""
    try:
        yield
    except MrsimError as error:
        if file is None or "\n" in str(error):
            raise
        raise MrsimError(f"{file}: {error}") from None


def _check_on_workers(setup: Setup, backend: Backend, seeds: range, emulated: bool) -> None:
    """Refuse now what the first real run would, since calibrating takes a while."""
    if isinstance(setup.work, JobWithInput):
        one_job(setup.work)
    cluster = setup.settings["cluster"] if emulated else setup.cluster(backend)
    faults = (fault for seed in seeds for fault in setup.faults_for(cluster, seed))
    backend.check_run(backend.settings(setup.settings), faults, emulated)


def _check_outside_input(path: Path, setups: Setups) -> None:
    for setup in setups.values():
        for read in setup.work.folders if isinstance(setup.work, JobWithInput) else ():
            if path.resolve().is_relative_to(read):
                raise MrsimError(f"{path} is inside the input {read}. Save elsewhere, with -o DIR.")


def _traced(runs: PlannedRuns) -> dict[str, str]:
    """For each arm, the key of the run whose trace is kept."""
    return {planned.arm: planned.key for planned in runs.values() if planned.has_trace}
