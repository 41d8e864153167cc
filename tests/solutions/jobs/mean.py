def mapper(file, line):
    station, degrees = line.split(",")
    yield station, (float(degrees), 1)


def combiner(station, parts):
    yield station, (sum(total for total, _ in parts), sum(count for _, count in parts))


def reducer(station, parts):
    for _, (total, count) in combiner(station, parts):
        yield station, total / count
