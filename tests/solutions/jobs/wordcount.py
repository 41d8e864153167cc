import re


def mapper(file, line):
    for word in re.findall("[a-z]+", line.lower()):
        yield word, 1


def reducer(word, counts):
    yield word, sum(counts)


combiner = reducer
