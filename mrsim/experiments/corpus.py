"""The text that an experiment reads when it is given no input."""

from functools import lru_cache
from itertools import accumulate
from pathlib import Path
from random import Random

from mrsim.jobs.samples import made_up_words

DEFAULT_BYTES = 200_000
MAX_BYTES = 1_000_000_000
WORDS, LINES = 100, 4000


@lru_cache(maxsize=2)
def _text(size_bytes: int) -> bytes:
    """Words drawn by Zipf's law, so that a few keys are far more common than the rest."""
    rng = Random("corpus")
    words = made_up_words(rng, WORDS)
    weights = list(accumulate(1 / rank for rank in range(1, WORDS + 1)))
    drawn = (rng.choices(words, cum_weights=weights, k=rng.randint(4, 16)) for _ in range(LINES))
    lines = [f"{' '.join(line)}\n".encode() for line in drawn]
    count = size_bytes * LINES // sum(map(len, lines))
    return b"".join(rng.choices(lines, k=max(1, count)))


def write_corpus(folder: Path, size_bytes: int) -> Path:
    """The same text every time, so that a worker on any machine can make its own copy."""
    path = folder / "corpus.txt"
    path.write_bytes(_text(size_bytes))
    return path
