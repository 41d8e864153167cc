"""Task 4: lines such as `f0012,5210`, as (size, name) pairs in order across all the parts."""

import mrsim


def job(sample):
    sizes = [int(size) for size in sample.split(",")]  # some of the input's, drawn at random

    def mapper(file, line):
        raise NotImplementedError("Task 4 of README.md: write `mapper` in sort.py.")

    def reducer(size, names):
        raise NotImplementedError("Write `reducer` in sort.py: yield (size, name) for each name.")

    def partitioner(size, reduces):
        """A number from 0 to reduces - 1."""
        raise NotImplementedError(f"Write `partitioner` in sort.py, from the {len(sizes)} sizes.")

    return mrsim.Job(mapper, reducer, partitioner=partitioner)
