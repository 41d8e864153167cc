from pathlib import Path
from tempfile import TemporaryDirectory

from mrsim.cluster.model import Cluster
from mrsim.runtime.backend import Backend
from mrsim.runtime.driver import Driver
from mrsim.runtime.inprocess import InProcess
from mrsim.runtime.mapcache import CachingTasks
from mrsim.settings import Settings
from mrsim_sim.work import ModelWork, RealWork
from mrsim_sim.world import World


class SimBackend(Backend):
    name = "sim"
    simulated = True

    def cluster(self, settings: Settings) -> Cluster:
        self.refuse(settings.given("Real machines"), "its machines are simulated")
        return super().cluster(settings)

    def execute(self, driver: Driver) -> None:
        job = driver.submission
        if job.sizes:
            World(driver, ModelWork(job.sizes, job.spec, job.settings)).run()
            return
        assert job.plan and job.store
        with TemporaryDirectory(prefix="mrsim-") as scratch:
            where = job.plan, job.store, Path(scratch)
            tasks = CachingTasks(*where, self.map_cache) if self.map_cache else InProcess(*where)
            World(driver, RealWork(tasks, job.settings.scale or 1.0)).run()
