from bisect import bisect_left

import mrsim


def job(sample):
    sizes = sorted(int(size) for size in sample.split(","))

    def mapper(file, line):
        name, size = line.split(",")
        yield int(size), name

    def reducer(size, names):
        for name in sorted(names):
            yield size, name

    def partitioner(size, reduces):
        return bisect_left(sizes, size) * reduces // (len(sizes) + 1)

    return mrsim.Job(mapper, reducer, partitioner=partitioner)
