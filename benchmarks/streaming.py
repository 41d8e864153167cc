"""A Streaming word count on two workers, under mrsim, madoop and mrjob's local runner.

    python benchmarks/streaming.py [--megabytes 100] [--books FOLDER]

mrsim and madoop run the same two scripts. mrjob runs the same count, written as its own
class. Times are of the whole command. No tool has a combiner, and all must give the same counts.
"""

import argparse
import compileall
import itertools
import json
import os
import random
import string
import subprocess
import sys
import time
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory

SCRIPTS = {
    "map.py": """#!/usr/bin/env python3
import sys
for line in sys.stdin:
    for word in line.split():
        print(f"{word}\\t1")
""",
    "reduce.py": """#!/usr/bin/env python3
import itertools, sys
for word, lines in itertools.groupby(sys.stdin, lambda line: line.partition("\\t")[0]):
    print(word, sum(int(line.partition("\\t")[2]) for line in lines), sep="\\t")
""",
    "words.py": """from mrjob.job import MRJob
class Words(MRJob):
    def mapper(self, _, line):
        for word in line.split():
            yield word, 1
    def reducer(self, word, counts):
        yield word, sum(counts)
Words.run()
""",
}
PLAIN = "-input input -mapper map.py -reducer reduce.py -numReduceTasks 4 -output"
RUNS = {
    "mrsim": f"-m mrsim streaming --backend tcp --machines 2 {PLAIN}",
    "madoop": f"-m madoop {PLAIN}",
    "mrjob": "words.py -q --no-conf -r local --no-bootstrap-mrjob --num-cores 2 input --output-dir",
}


def sample_text(books: Path | None) -> bytes:
    """The books, or else 4 MB of made-up words that follow Zipf's law."""
    if books:
        return b"".join(path.read_bytes() for path in sorted(books.glob("*.txt")))
    rng = random.Random(1)
    ranks = range(1, 50_001)
    words = ["".join(rng.choices(string.ascii_lowercase, k=2 + len(str(n)))) for n in ranks]
    drawn = iter(rng.choices(words, [1 / rank for rank in ranks], k=800_000))
    return "".join(" ".join(itertools.islice(drawn, 10)) + "\n" for _ in range(80_000)).encode()


def counts(folder: Path, as_json: bool) -> dict[str, int]:
    lines = (line for part in folder.glob("part-*") for line in part.read_bytes().splitlines())
    pairs = (line.decode().split("\t") for line in lines)
    return {json.loads(word) if as_json else word: int(count) for word, count in pairs}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--megabytes", type=float, default=100)
    parser.add_argument("--books", type=Path, help="a folder of .txt files to repeat as the input")
    parser.add_argument("--tools", nargs="+", choices=RUNS, default=list(RUNS))
    arguments = parser.parse_args()
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    environment = os.environ | {"PATH": path, "PYTHONUTF8": "1", "PYTHONUNBUFFERED": ""}
    for package in ("mrsim", "mrsim_tcp"):  # as pip has done for the others
        compileall.compile_dir(Path(find_spec(package).origin).parent, quiet=1)
    with TemporaryDirectory() as scratch:
        folder = Path(scratch)
        for name, code in SCRIPTS.items():
            (folder / name).write_text(code)
            (folder / name).chmod(0o700)
        text, size_bytes = sample_text(arguments.books), int(arguments.megabytes * 1e6)
        text = (text * (size_bytes // len(text) + 1))[:size_bytes].rpartition(b"\n")[0] + b"\n"
        text = text.replace(b"\xef\xbb\xbf", b"")  # only mrsim would drop a byte order mark
        (folder / "input").mkdir()
        (folder / "input" / "text").write_bytes(text)

        print(f"| {arguments.megabytes:g} MB | Seconds | Relative |\n|---|---|---|")
        first_s, expected = 0.0, None
        for tool in arguments.tools:
            command = [sys.executable, *RUNS[tool].split(), f"out-{tool}"]
            started_s = time.perf_counter()
            subprocess.run(command, cwd=folder, env=environment, check=True, capture_output=True)
            took_s = time.perf_counter() - started_s
            found = counts(folder / f"out-{tool}", as_json=tool == "mrjob")
            first_s, expected = first_s or took_s, expected or found
            if not found or found != expected:
                sys.exit(f"The counts of {tool} differ from those of {arguments.tools[0]}.")
            print(f"| {tool} | {took_s:.1f} | {took_s / first_s:.1f} |", flush=True)


if __name__ == "__main__":
    main()
