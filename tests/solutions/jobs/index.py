import wordcount


def mapper(file, line):
    for word, _ in wordcount.mapper(file, line):
        yield word, file


def reducer(word, files):
    yield word, sorted(set(files))
