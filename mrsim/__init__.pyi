"""The names that `__init__.py` loads on first use, for type checkers and editors."""

from mrsim_tcp import TcpCluster as TcpCluster

from mrsim import faults as faults
from mrsim import testing as testing
from mrsim.calibration.api import calibrate as calibrate
from mrsim.checking.api import check as check
from mrsim.cluster.model import Cluster as Cluster
from mrsim.cluster.model import Machine as Machine
from mrsim.datapath.inputs import records as records
from mrsim.errors import MrsimError as MrsimError
from mrsim.experiments.api import experiment as experiment
from mrsim.experiments.folder import load_experiment as load_experiment
from mrsim.exploration.api import explore as explore
from mrsim.exploration.debugger.byhand import drive as drive
from mrsim.formats.tables import Csv as Csv
from mrsim.grading.grader import grade as grade
from mrsim.grading.lab import start_lab as start_lab
from mrsim.jobs.chain import Chain as Chain
from mrsim.jobs.context import count as count
from mrsim.jobs.context import current_task as current_task
from mrsim.jobs.context import side_file as side_file
from mrsim.jobs.cost import Cost as Cost
from mrsim.jobs.job import Job as Job
from mrsim.jobs.job import whole_task as whole_task
from mrsim.jobs.samples import write_sample as write_sample
from mrsim.queueing.api import queue as queue
from mrsim.runtime.api import run as run
from mrsim.runtime.result import JobFailed as JobFailed
from mrsim.runtime.result import Result as Result
from mrsim.runtime.simulation import simulate as simulate
from mrsim.trace import Trace as Trace
from mrsim.version import __version__ as __version__
from mrsim.views.pairs import plot_pairs as plot_pairs
from mrsim.views.playground import playground as playground
from mrsim.workloads.model import Workload as Workload
