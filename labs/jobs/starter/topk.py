"""Task 5: the k commonest words, in two jobs. The second reads the first one's pairs."""

import mrsim


def job(k=10):
    def count_mapper(file, line):
        raise NotImplementedError("Task 5 of README.md: write `count_mapper` in topk.py.")

    def count_reducer(word, counts):
        raise NotImplementedError("Write `count_reducer` in topk.py.")

    def top_mapper(word, count):
        raise NotImplementedError("Write `top_mapper` in topk.py.")

    def top_reducer(key, values):
        raise NotImplementedError("Write `top_reducer` in topk.py.")

    count = mrsim.Job(count_mapper, count_reducer)
    top = mrsim.Job(top_mapper, top_reducer)
    return mrsim.Chain.of(count, top)
