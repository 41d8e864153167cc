"""Why a job could not start, with the exit status that Hadoop gives for that."""

from mrsim.errors import MrsimError


class LaunchError(MrsimError):
    status = 5


class MissingFile(LaunchError):
    status = 2


class BadOption(LaunchError):
    status = 3


class OutputExists(LaunchError):
    status = 4
