"""Task 1: each word, with the number of times that it occurs."""


def mapper(file, line):
    raise NotImplementedError("Start with task 1 of README.md: write `mapper` in wordcount.py.")


def reducer(word, counts):
    raise NotImplementedError("Write `reducer` in wordcount.py: yield the word and its total.")


combiner = None
