"""URL access frequency (§2.3), from a web server's log in the common or combined format."""

import re
from collections.abc import Iterator

import mrsim
from mrsim.jobs.builtin.wordcount import reducer

# host ident user [time] "METHOD url PROTOCOL" status bytes
REQUEST = re.compile(r'\] "[A-Z]+ (\S+?)(?: HTTP/[\d.]+)?" \d{3}\b')


def mapper(file: str, line: str) -> Iterator[tuple[str, int]]:
    if found := REQUEST.search(line):
        yield found[1], 1
    elif line.strip():
        mrsim.count("lines_without_a_request")  # real logs hold some: probes, timeouts


job = mrsim.Job(mapper, reducer, combiner=reducer)
