"""Every timing in docs/performance.md: `python benchmarks/all.py [SCRIPT ...]`, on an idle machine.

Release 0.1.0 is taken from the clone's history and installed apart, to be measured in the same run.
"""

import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

HERE = Path(__file__).parent
RELEASE = "2d9335c"


def install_release(scratch):
    """Returns the release's source folder, and a Python that has it installed."""
    archive, source, environment = scratch / "release.zip", scratch / "release", scratch / "venv"
    subprocess.run(["git", "-C", HERE.parent, "archive", RELEASE, "-o", archive], check=True)
    shutil.unpack_archive(archive, source)
    subprocess.run([sys.executable, "-m", "venv", environment], check=True)
    python = environment / ("Scripts" if sys.platform == "win32" else "bin") / "python"
    subprocess.run([python, "-m", "pip", "install", "-q", source], check=True)
    return source, python


def main(scratch, wanted):
    source, python = install_release(scratch)
    scripts = {
        "jobs.py": ["--release", python],
        "scale.py": ["--beside", source],
        "interfaces.py": [],
        "startup.py": [],
        "tables.py": [],
        "streaming.py": [],
        "master.py": [],
        "simgrid_compare.py": ["speed"],
        "experiments.py": [],
        "explore.py": [],
        "grader.py": ["--quick"],
        "pictures.py": [],
    }
    if unknown := set(wanted) - scripts.keys():
        sys.exit(f"No script {', '.join(sorted(unknown))}. Choose from {', '.join(scripts)}.")
    failed = []
    for script in wanted or scripts:
        print(f"\n## {script}\n", flush=True)
        began_s = time.perf_counter()
        if subprocess.run([sys.executable, HERE / script, *scripts[script]]).returncode:
            failed.append(script)
        print(f"\nThat took {time.perf_counter() - began_s:.0f} s.", flush=True)
    sys.exit(f"Failed: {', '.join(failed)}" if failed else 0)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(Path(folder), sys.argv[1:])
