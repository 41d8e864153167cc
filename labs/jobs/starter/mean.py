"""Task 3: each station's mean temperature, from lines such as `north,-3.5`."""


def mapper(file, line):
    raise NotImplementedError("Task 3 of README.md: write `mapper` in mean.py.")


def reducer(station, values):
    raise NotImplementedError("Write `reducer` in mean.py: yield the station and its mean.")


combiner = None
