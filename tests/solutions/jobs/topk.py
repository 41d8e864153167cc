import heapq

import wordcount

import mrsim


def job(k=10):
    def mapper(word, count):
        yield None, (-count, word)

    def combiner(key, entries):
        for entry in heapq.nsmallest(k, entries):
            yield key, entry

    def reducer(key, entries):
        for negated, word in heapq.nsmallest(k, entries):
            yield word, -negated

    count = mrsim.Job(wordcount.mapper, wordcount.reducer, wordcount.combiner)
    return mrsim.Chain.of(count, mrsim.Job(mapper, reducer, combiner))
