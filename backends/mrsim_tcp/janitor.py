"""Removes the master's scratch files if the master is killed before it can.

Each line of standard input is the whole list of them, in hexadecimal, and the last one counts.
"""

import sys

if __name__ == "__main__":
    paths: list[bytes] = []
    for line in sys.stdin:
        paths = [bytes.fromhex(word) for word in line.split()]
    for path in paths:
        import shutil

        shutil.rmtree(path, ignore_errors=True)
