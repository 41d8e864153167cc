"""Your rule for M and R. README.md lists the fields of `situation`."""


def choose(situation):
    """Return (M, R), two integers."""
    raise NotImplementedError(
        "Start with stage 1 of README.md: in `choose`, in granularity.py, return as many maps and "
        "reduces as the cluster has slots."
    )
