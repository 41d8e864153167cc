"""The jobs of jobs.py on Dask or Spark: `jobs_peers.py ENGINE JOB INPUT OUTPUT OUTPUT`.

Runs the job once for each output, in one session, and prints the clock after each. Both engines
get one partition for each worker, and combine before they shuffle.
"""

import json
import operator
import os
import pickle
import sys
import time
import uuid
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import jobs_functions as user

WORKERS = 2
MAPPERS = {
    "wordcount": user.count_words,
    "index": user.post_words,
    "sort": user.split_record,
    "tuples": user.describe_line,
}


def as_line(pair):
    key, value = pair
    if isinstance(value, set):
        value = sorted(value)
    if isinstance(value, list | dict):
        value = json.dumps(value)
    return f"{key if isinstance(key, str) else json.dumps(key)}\t{value}"


def add_file(files, file):
    files.add(file)
    return files


def dask_job(name, source, output, pool):
    import dask
    import dask.bag

    files = sorted(map(str, source.iterdir()))
    mapper, each = MAPPERS[name], -(-len(files) // WORKERS)
    lines = dask.bag.read_text(files, files_per_partition=each, include_path=True)
    names = {file: Path(file).name for file in files}
    pairs = lines.map(lambda found: mapper(names[found[1]], found[0][:-1])).flatten()

    def write(pairs, index=0):
        with (output / f"part-{index:05d}").open("w") as file:
            file.writelines(as_line(pair) + "\n" for pair in pairs)
        return []

    def halve(pairs):
        halves = [], []
        for pair in pairs:
            halves[pair[0] >= "n"].append(pair)  # the median is given: no pass to sample it
        paths = [output / f"_{uuid.uuid4()}" for _ in halves]
        for path, half in zip(paths, halves, strict=True):
            path.write_bytes(pickle.dumps(half))  # much faster than having Dask move them
        return [paths]

    def write_sorted(halves, index):
        pairs = [pair for paths in halves for pair in pickle.loads(paths[index].read_bytes())]
        write(sorted(pairs, key=key), index)

    def compute(*work):
        return dask.compute(*work, scheduler="processes", pool=pool, chunksize=1)

    output.mkdir()
    key = operator.itemgetter(0)
    if name == "sort":  # a bag has no sort of its own
        [halves] = compute(pairs.map_partitions(halve))
        compute(*(dask.delayed(write_sorted)(halves, index) for index in range(2)))
        return
    if name == "wordcount":
        folded = pairs.foldby(key, lambda n, pair: n + pair[1], 0, operator.add, 0)
    elif name == "index":
        folded = pairs.foldby(
            key, lambda s, pair: add_file(s or set(), pair[1]), None, operator.ior
        )
    else:
        folded = pairs.foldby(
            key,
            lambda seen, pair: user.merge_two(seen, pair[1]) if seen else pair[1],
            None,
            user.merge_two,
        )
    compute(folded.map_partitions(write))


def spark_job(name, source, output, context):
    mapper = MAPPERS[name]
    if name == "index":
        pairs = context.wholeTextFiles(str(source), WORKERS).flatMap(
            lambda found: (
                pair
                for file in [found[0].rpartition("/")[2]]
                for line in found[1].splitlines()
                for pair in mapper(file, line)
            )
        )
        result = pairs.combineByKey(lambda file: {file}, add_file, operator.ior, WORKERS)
    else:
        lines = context.textFile(str(source)).coalesce(WORKERS)
        pairs = lines.flatMap(lambda line: mapper(None, line))
        if name == "sort":
            result = pairs.sortByKey(numPartitions=WORKERS)
        else:
            merge = operator.add if name == "wordcount" else user.merge_two
            result = pairs.reduceByKey(merge, WORKERS)
    result.map(as_line).saveAsTextFile(str(output))


def start_spark():
    from pyspark import SparkConf, SparkContext

    os.environ |= {"PYSPARK_PYTHON": sys.executable, "SPARK_LOCAL_IP": "127.0.0.1"}
    settings = [("spark.ui.enabled", "false"), ("spark.python.worker.memory", "2g")]
    conf = SparkConf().setAll([*settings, ("spark.driver.memory", "2g")])
    return SparkContext(f"local[{WORKERS}]", conf=conf, pyFiles=[user.__file__])


def main():
    engine, name, source, *outputs = sys.argv[1:]
    if engine == "spark":
        session, run = start_spark(), spark_job
    else:
        session, run = ProcessPoolExecutor(WORKERS, get_context("spawn")), dask_job
    with session:
        for output in outputs:
            run(name, Path(source), Path(output), session)
            print(time.time(), flush=True)


if __name__ == "__main__":
    main()
