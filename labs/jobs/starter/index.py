"""Task 2: each word, with the sorted list of the files that hold it."""


def mapper(file, line):
    raise NotImplementedError("Task 2 of README.md: write `mapper` in index.py.")


def reducer(word, files):
    raise NotImplementedError("Write `reducer` in index.py: yield the word and its files.")
