"""Five classic bugs. Each scenario passes with the master, and fails once the bug is put in."""

import pytest
from msgspec.structs import replace
from small import COUNTS, timed
from stress import IDS, scatter_job

import mrsim
from mrsim.cluster.faults import Crash, MasterCrash, Messages, Partition, Pause
from mrsim.core import Commit, Done, FetchFailed, Heartbeat, Kill
from mrsim.core.backups import NoBackups
from mrsim.core.master import Master
from mrsim.trace import check
from mrsim.trace.records import Revoked


class Sound(Master):
    def __init__(self, job):
        super().__init__(job, backups=NoBackups())


def late_report(master):
    faults = [Messages(60, late=1, delay_s=40, machine="m0", at_s=1)]
    result = timed(coordinator=master, faults=faults, maps=24, map_s=6)
    assert dict(result.pairs()) == COUNTS


class BelievesLateReports(Sound):
    def handle(self, now, event):
        if isinstance(event, Done) and event.attempt not in self.tables.running:
            return [Commit(event.attempt)]
        return super().handle(now, event)


def quick_restart(master):
    result = timed(coordinator=master, faults=[Crash("m0", 0.5, at_s=5)])
    assert [round(revoked.t) for revoked in result.trace.of(Revoked)] == [6]  # its next heartbeat


class IgnoresIncarnations(Sound):
    def handle(self, now, event):
        if isinstance(event, Heartbeat):
            event = replace(event, incarnation=1)
        return super().handle(now, event)


def unreachable_output(master):
    faults = [Partition(("m3",), 500, from_master=False, at_s=1)]
    result = timed(coordinator=master, reduces=1, faults=faults)
    assert dict(result.pairs()) == COUNTS
    assert result.makespan_s < 500


class IgnoresFetchFailures(Sound):
    def handle(self, now, event):
        return [] if isinstance(event, FetchFailed) else super().handle(now, event)


def rerun_differs(master):
    # The first reducers have read m0's output when it crashes, and the later ones have not.
    faults = [Crash("m0", at_s=10)]
    result = timed(
        scatter_job(), coordinator=master, reduces=7, faults=faults, reduce_s_per_record=1
    )
    assert sorted(key for key, _ in result.pairs()) == list(IDS)


class IgnoresDigests(Sound):
    def handle(self, now, event):
        return super().handle(now, replace(event, digest="") if isinstance(event, Done) else event)


def two_finishers(master):
    # m0 is given up, and finishes its map after the second attempt has.
    result = timed(coordinator=master, faults=[Pause("m0", 25, at_s=4)], reduce_s_per_record=1)
    assert not check(result.trace)


class LetsWorkersCommit(Sound):
    def handle(self, now, event):
        commands = [c for c in super().handle(now, event) if not isinstance(c, Kill | Commit)]
        return [Commit(event.attempt), *commands] if isinstance(event, Done) else commands


def new_master(master):
    result = timed(coordinator=master, faults=[MasterCrash(1, at_s=6)])
    assert dict(result.pairs()) == COUNTS


class KeepsItsEpoch(Sound):
    def __init__(self, job):
        super().__init__(replace(job, epoch=0))


@pytest.mark.parametrize(
    ("scenario", "buggy", "symptom"),
    [
        (late_report, BelievesLateReports, "at most one standing commit"),
        (quick_restart, IgnoresIncarnations, r"== \[6\]"),
        (unreachable_output, IgnoresFetchFailures, "< 500"),
        (rerun_differs, IgnoresDigests, "same output of each map"),
        (two_finishers, LetsWorkersCommit, "at most one standing commit"),
        (new_master, KeepsItsEpoch, "twice"),
    ],
)
def test_the_bug_is_caught(scenario, buggy, symptom):
    scenario(Sound)
    with pytest.raises((AssertionError, mrsim.JobFailed), match=symptom):
        scenario(buggy)
