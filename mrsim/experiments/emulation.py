"""An experiment on emulated workers: the arms of the simulation, each job replaced by its sizes."""

from dataclasses import replace
from statistics import median

import msgspec

from mrsim.calibration.api import measure_network
from mrsim.calibration.drift import probe_here
from mrsim.cluster.model import Cluster, Link
from mrsim.errors import MrsimError
from mrsim.experiments.hardware import SHAPE, RealWorkers, one_job
from mrsim.experiments.parts import Values
from mrsim.experiments.records import RunOutcome
from mrsim.experiments.setups import (
    JobWithInput,
    Setup,
    Setups,
    WatchedFiles,
    WorkloadWithSize,
    make_setups,
)
from mrsim.experiments.sweep import PlannedRun, make_run
from mrsim.runtime.backend import Backend
from mrsim.settings import DataSettings, Settings
from mrsim.trace import Trace
from mrsim.workloads.profiles import compute_s, measure_workload

_OF_DATA = DataSettings.names() | {"scale"}


def emulated_setups(
    arms: dict[str, Values], backend: Backend, simulator: Backend, watched: WatchedFiles
) -> Setups:
    """Each arm with a workload, and with its whole cluster, so both backends get the same."""
    if not backend.runs_workloads:
        raise MrsimError(f"The {backend.name} backend cannot emulate. Give a job and its input.")
    own_names = backend.settings_type.names() - Settings.names()
    own, modelled = {}, {}
    for arm, values in arms.items():
        chosen = backend.settings({k: v for k, v in values.items() if k in own_names | SHAPE})
        own[arm] = {name: value for name, value in values.items() if name in own_names}
        modelled[arm] = {k: v for k, v in values.items() if k not in own_names | SHAPE}
        modelled[arm]["cluster"] = backend.cluster_for_workload(chosen)
    profiled: dict[str, tuple[WorkloadWithSize, Values]] = {}
    setups = {}
    for arm, setup in make_setups(modelled, simulator, watched).items():
        settings = setup.settings | own[arm]
        if isinstance(setup.work, JobWithInput):
            of_job = {k: v for k, v in settings.items() if k in _OF_DATA | {"maps", "reduces"}}
            if (key := (sample := Setup(setup.work, of_job)).key) not in profiled:
                profiled[key] = _profile(sample, simulator)
            work, tasks = profiled[key]
            settings = {k: v for k, v in settings.items() if k not in _OF_DATA} | tasks
            setup = replace(setup, work=work)
        backend.settings(settings)  # refuses what only the simulator can do
        setups[arm] = replace(setup, settings=settings)
    return setups


def _profile(setup: Setup, simulator: Backend) -> tuple[WorkloadWithSize, Values]:
    """The sizes and CPU times that the simulator gives a job, and its M and R."""
    assert isinstance(setup.work, JobWithInput)
    one_job(setup.work)
    _, trace = make_run(PlannedRun(setup, simulator, traced=True), backups="none")
    assert trace
    size = round(setup.work.size_bytes * setup.settings.get("scale", 1))
    tasks = {"maps": trace.header.spec.maps, "reduces": trace.header.spec.reduces}
    return WorkloadWithSize(measure_workload(trace, compute_s), size), tasks


class EmulatedWorkers(RealWorkers):
    """The model's numbers are imposed, so only the links between real hosts are measured."""

    times_jobs, measures = False, Cluster

    def _hardware(self, setup: Setup) -> Values:
        names = self._backend.settings_type.cluster_names() - Settings.names()
        own = {name: value for name, value in setup.settings.items() if name in names}
        return own | {"machines": len(setup.settings["cluster"].machines)}

    def calibrated(self, setups: Setups, may_repeat: bool) -> Setups:
        modelled = {}
        for arm, setup in setups.items():
            settings = {k: v for k, v in setup.settings.items() if k in Settings.names()}
            if network := self._network(setup):
                settings["cluster"] = _with_links_like(settings["cluster"], network)
            modelled[arm] = replace(setup, settings=settings | {"flows": "exact"})
        return modelled

    def _network(self, setup: Setup) -> Cluster | None:
        """The hosts with their measured links. None for workers on this machine."""
        hardware = self._hardware(setup)
        if self._backend.paces_links(self._backend.settings(hardware)):
            return None
        if (key := self._hardware_key(setup)) not in self._found:
            self._switch_to(setup)
            self._keep(key, measure_network(self._backend, hardware))
        network: Cluster = self._found[key]
        return network

    def _make(
        self, planned: PlannedRun, cluster: Cluster, predicted: RunOutcome
    ) -> tuple[RunOutcome, Trace | None]:
        more: Values = {"cluster": cluster, "expected_s": predicted.measures.makespan_s}
        if network := self._network(planned.setup):
            more["real_link"] = round(_usual_link(network))
        probe = probe_here()
        outcome, trace = make_run(planned, **more)
        return msgspec.structs.replace(outcome, core_share=probe.core_share), trace


def _usual_link(cluster: Cluster) -> float:
    return median(machine.link_bytes_per_s for machine in cluster.machines)


def _with_links_like(model: Cluster, real: Cluster) -> Cluster:
    """The real racks and links, scaled so that a machine's link has the model's rate."""
    factor, change = _usual_link(model) / _usual_link(real), msgspec.structs.replace
    machines = tuple(
        change(machine, rack=host.rack, link_bytes_per_s=host.link_bytes_per_s * factor)
        for machine, host in zip(model.machines, real.machines, strict=True)
    )
    links = tuple(Link(link.between, link.bytes_per_s * factor) for link in real.links)
    return change(model, machines=machines, links=links, oversubscription=real.oversubscription)
