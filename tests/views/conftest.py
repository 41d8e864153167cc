import pytest

import mrsim
from mrsim.cluster.faults import Crash, Slow

NASTY = "<script>alert(1)</script>$x^$"


@pytest.fixture(scope="session")
def eventful():
    """Four machines, a crash, a straggler and backups."""
    faults = [Crash(1, 20, at_s=12), Slow(3, 0.2)]
    return mrsim.simulate("sort", "1.5GB", machines=4, reduces=3, faults=faults, backups="paper")


@pytest.fixture(scope="session")
def nasty():
    return NASTY


@pytest.fixture(scope="session")
def nasty_job():
    def mapper(key, line):
        print(NASTY)
        mrsim.count(NASTY)
        if line == "bad":
            raise ValueError(NASTY)
        yield "$x^$", line

    return mrsim.Job(mapper, name=NASTY)


@pytest.fixture(scope="session")
def nasty_run(nasty_job, tmp_path_factory):
    """A job, a counter, a log, an error, a file, a machine and a rack, all named to do harm."""
    file = tmp_path_factory.mktemp("input") / "$x^$&amp;.txt"
    file.write_text("a\nbad\nc\nd\n")
    machines = (mrsim.Machine(name="$x^$", rack="<i>$y^$"), mrsim.Machine(name="<b>", rack="r"))
    cluster = mrsim.Cluster(machines=machines, name=NASTY)
    return mrsim.run(nasty_job, file, cluster=cluster, maps=4, reduces=2, skip_bad_records=True)
