"""Removes the master's scratch files if the master is killed before it can.

Each line of standard input is the whole list of them, in hexadecimal, and the last one counts.
"""

import sys

if __name__ == "__main__":
    paths: list[bytes] = []
    for line in sys.stdin:
        paths = [bytes.fromhex(word) for word in line.split()]
    if paths:
        import shutil
        import time

        for pause_s in (0, 0.5):  # the master's children go on writing until they miss it
            time.sleep(pause_s)
            for path in paths:
                shutil.rmtree(path, ignore_errors=True)
