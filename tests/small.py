"""A small job whose tasks take known simulated times, for tests of the scheduler."""

from stress import add, split_words

import mrsim

FREE = dict.fromkeys(mrsim.Cost.__struct_fields__, 0.0)
LINES = [(i, f"a b w{i % 5}") for i in range(24)]
COUNTS = {"a": 24, "b": 24, "w0": 5, "w1": 5, "w2": 5, "w3": 5, "w4": 4}


def timed(job=None, *, maps=8, reduces=2, map_s=4.0, reduce_s_per_record=0.05, **settings):
    """Each map computes for `map_s`. By default: a word count on four machines of one slot."""
    cost = FREE | {
        "map_s_per_record": map_s * maps / len(LINES),
        "reduce_s_per_record": reduce_s_per_record,
    }
    job = job or mrsim.Job(split_words, add)
    job = mrsim.Job(job.mapper, job.reducer, cost=mrsim.Cost(**cost))
    settings.setdefault("cluster", mrsim.Cluster.uniform(4, 2, map_slots=1))
    if "coordinator" not in settings:
        settings.setdefault("backups", "none")
    return mrsim.run(job, mrsim.records(LINES), maps=maps, reduces=reduces, **settings)
