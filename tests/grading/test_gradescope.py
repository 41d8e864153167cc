"""The autograder, on a mock of Gradescope's layout, set up and run as its documentation says."""

import json
import os
import shutil
import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path

import pytest
from grading.bugs import SOLUTIONS
from grading.test_commands import ROOT, buggy, run
from grading.worker_bugs import BUGS as WORKER_BUGS
from programs.toolchains import each_language, solution

from mrsim.grading.course.gradescope import write_autograder
from mrsim.grading.lab import NAMES

as_root = pytest.mark.skipif(
    sys.platform != "linux" or os.geteuid() != 0, reason="Gradescope runs as root on Linux"
)
slow = pytest.mark.slow

SUITE = """
from pathlib import Path
import time
import answers
from mrsim.grading.judges import gives
from mrsim.grading.lab import Lab
from mrsim.grading.trial import Trial

lab = Lab("", "1", ("echo.py",), private=("words.txt",))

@lab.test("a", 3)
def echoes(bench):
    words = Path(__file__).with_name("words.txt").read_text().split()
    bench.run(Trial("echo.py", "job", input=words), gives(answers.pairs(words)))

@lab.test("a", 2)
def last(bench):
    if (bench.folder / "hang.txt").exists():
        time.sleep(999)
    if (bench.folder / "stop.txt").exists():
        from mrsim import MrsimError
        raise MrsimError("SUITE-ERROR")
"""
ECHO = "def mapper(key, word):\n    yield word, 1\n"


@pytest.fixture
def own_lab(tmp_path):
    files = {
        "suite.py": SUITE,
        "answers.py": "def pairs(words): return [(word, 1) for word in words]",
        "words.txt": "a b",
        "starter/echo.py": "",
        "solution/echo.py": (SOLUTIONS / "locality/placement.py").read_text("utf-8") + "#SOLVED",
        "solution.ipynb": "SOLVED",
        ".git/objects/1": "SOLVED",
    }
    for name, text in files.items():
        (path := tmp_path / "echo" / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text, "utf-8")
    return tmp_path / "echo"


def test_the_zip_has_what_the_suite_needs_and_no_solution(own_lab, tmp_path):
    left_out = write_autograder(str(own_lab), tmp_path / "a.zip", "hush")
    assert left_out == ["solution.ipynb", "solution/echo.py"]
    with zipfile.ZipFile(tmp_path / "a.zip") as archive:
        contents = {name: archive.read(name) for name in archive.namelist()}
    assert [name for name in contents if name.startswith("labs/")] == [
        f"labs/echo/{name}" for name in ("answers.py", "starter/echo.py", "suite.py", "words.txt")
    ]
    assert [name for name, data in contents.items() if b"SOLVED" in data] == []
    assert [name for name, data in contents.items() if b"hush" in data] == ["autograder.json"]
    assert [name for name in contents if name.endswith("suite.py")] == ["labs/echo/suite.py"]


def unzip(archive, root):
    shutil.rmtree(root / "source", ignore_errors=True)
    with zipfile.ZipFile(archive) as opened:
        opened.extractall(root / "source")
        assert opened.getinfo("run_autograder").external_attr >> 16 & 0o111
    shutil.copy(root / "source/run_autograder", root)
    (root / "run_autograder").chmod(0o755)


@pytest.fixture(scope="module")
def image():
    """Not under pytest's folder, which no other user may enter."""
    with tempfile.TemporaryDirectory() as folder:
        Path(folder).chmod(0o755)
        root = Path(folder, "autograder")
        run(
            "lab",
            "gradescope",
            "jobs",
            "-o",
            "autograder.zip",
            "--seed",
            "hush",
            cwd=folder,
            check=True,
        )
        unzip(Path(folder, "autograder.zip"), root)
        path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
        variables = os.environ | {"PATH": path, "PIP_COMPILE": "no", "TMPDIR": folder}
        subprocess.run(["bash", root / "source/setup.sh"], env=variables, check=True)
        yield root


@pytest.fixture
def submit(image, tmp_path):
    """Runs a lab's autograder on `image / "submission"`, and returns its results and output."""
    for name in ("results", "submission"):
        shutil.rmtree(image / name, ignore_errors=True)
        (image / name).mkdir()
    (image / "submission_metadata.json").write_text("{}")

    def submit(lab, seed, files=(), **settings):
        write_autograder(str(lab), tmp_path / "a.zip", seed)
        unzip(tmp_path / "a.zip", image)
        path = image / "source/autograder.json"
        path.write_text(json.dumps(json.loads(path.read_text()) | settings))
        for name, text in dict(files).items():
            (image / "submission" / name).write_text(text)
        done = subprocess.run(
            ["./run_autograder"], cwd=image, check=True, capture_output=True, text=True
        )
        return json.loads((image / "results/results.json").read_text()), done.stdout + done.stderr

    return submit


def test_the_zip_installs_the_toolchains_that_the_lab_has_starters_for(tmp_path):
    for lab, wanted in ("recovery", True), ("jobs", False):
        write_autograder(lab, tmp_path / "a.zip", None)
        with zipfile.ZipFile(tmp_path / "a.zip") as archive:
            setup = archive.read("setup.sh")
        assert (b"golang-go" in setup) == (b"jdk-headless" in setup) == wanted


@slow
@as_root
@each_language
def test_a_program_is_built_and_run_as_nobody(language, submit, tmp_path):
    lab = shutil.copytree(ROOT / "labs/coordinator", tmp_path / "short")
    with (lab / "suite.py").open("a") as suite:
        suite.write("\ndel lab.tests[4:]\n")
    source = solution(language)
    results, output = submit(lab, "hush", {source.name: source.read_text("utf-8")})
    assert results["score"] == 11, (results, output)


@slow
@as_root
def test_a_build_has_only_the_students_rights(submit):
    recipe = """build = ["sh", "-c", "id -un; false"]\nrun = "true" """
    results, _ = submit("recovery", "hush", {"coordinator.toml": recipe})
    assert results["tests"][0]["output"].endswith("`sh` says:\nnobody")


@slow
@as_root
def test_practice_is_shown_and_the_points_are_hidden(image, submit):
    buggy(image / "submission", "commits every Done")
    results, _ = submit("coordinator", "hush")
    assert 0 < results["score"] == sum(test["score"] for test in results["tests"]) < 100
    shown = [test for test in results["tests"] if test["visibility"] == "visible"]
    assert len(shown) * 2 == len(results["tests"])
    assert any("mrsim lab debug coordinator . " in test["output"] for test in shown)
    assert results["output"].startswith("Practice scenarios: ")
    assert "hush" not in json.dumps(results)
    assert str(image) not in json.dumps(results)


@slow
@as_root
def test_a_worker_is_graded_with_its_story(image, submit):
    WORKER_BUGS["removes before it renames"].write(image / "submission")
    results, _ = submit("worker", None)
    lost = [test for test in results["tests"] if test["score"] < test["max_score"]]
    assert (results["score"], len(lost)) == (81, 4)  # a rerun's crash, and two attempts at once
    assert "is gone" in lost[0]["output"]
    assert all("The operations:" in test["output"] for test in lost)


@slow
@as_root
def test_a_sharing_policy_is_graded_beside_the_built_in_ones(submit, tmp_path):
    lab = shutil.copytree(ROOT / "labs/sharing", tmp_path / "short")
    with (lab / "suite.py").open("a") as suite:
        suite.write("\ndel lab.tests[1:]\n")
    code = (SOLUTIONS / "sharing/sharing.py").read_text("utf-8")
    results, output = submit(lab, None, {"sharing.py": code})
    assert results["score"] == 20, (results, output)


TRIES = """
import os
def tried(path, mode):
    try:
        open(path, mode).close()
    except PermissionError:
        return "refused"
    return path
reads = ["source/autograder.json", "source/labs/echo/suite.py", "results/results.json",
         "submission_metadata.json", "../autograder.zip"]
writes = ["results/results.json", "results/new.json", "run_autograder", "runtime/lib/new.py"]
found = [tried("ROOT/" + path, "r") for path in reads]
found += [tried("ROOT/" + path, "a") for path in writes]
raise Exception(set(found), os.getuid(), os.getgid(), os.getgroups(), os.path.exists("link.txt"))
"""


@slow
@as_root
def test_a_submission_can_neither_read_the_seed_nor_write_the_results(image, submit, own_lab):
    (image / "submission/link.txt").symlink_to(image / "source/autograder.json")
    results, _ = submit(own_lab, "hush", {"echo.py": TRIES.replace("ROOT", str(image))})
    output = results["tests"][0]["output"]
    assert "Exception: ({'refused'}, 65534, 65534, [], False)" in output
    assert 'File "./echo.py"' in output


@slow
@as_root
def test_a_submission_can_use_its_own_files(submit, own_lab):
    code = f"import numpy, helper\nopen(__file__ + '.log', 'w').write(open('a.txt').read())\n{ECHO}"
    results, _ = submit(own_lab, None, {"echo.py": code, "a.txt": "a", "helper.py": ""})
    assert (results["score"], results["output"]) == (5, "")


@slow
@as_root
@pytest.mark.parametrize("trouble", ["hang.txt", "stop.txt"])
def test_the_results_so_far_are_written_whatever_happens(trouble, submit, own_lab):
    for limit_s in (4, 20, 100):  # on a slow machine the first test may need more than the least
        results, _ = submit(own_lab, None, {"echo.py": ECHO, trouble: ""}, time_limit_s=limit_s)
        if results["score"]:
            break
    assert (results["score"], len(results["tests"])) == (3, 1)
    assert results["output"].startswith("Grading did not finish")


@slow
@as_root
def test_only_the_instructor_is_told_of_a_likeness(submit, own_lab):
    copy = (own_lab / "solution/echo.py").read_text()
    results, printed = submit(own_lab, None, {"echo.py": ECHO, "more.py": copy})
    assert results["score"] == 5
    assert "100% like the " in printed
    assert "100% like the " in results.pop("extra_data")["check_by_hand"]
    assert (results["stdout_visibility"], "like" in json.dumps(results)) == ("hidden", False)


@slow
@as_root
def test_the_wheel(image, tmp_path):
    # That environment has mrsim's libraries and no mrsim, so it can try the wheel too.
    python = image / "runtime/venv/bin/python"
    run("install", "-q", "--no-deps", ROOT, cwd=tmp_path, python=python, module="pip", check=True)
    listed = run("lab", "list", cwd=tmp_path, python=python).stdout
    assert tuple(line.split()[0] for line in listed.splitlines()) == NAMES
    run("lab", "start", "jobs", "mine", cwd=tmp_path, python=python, check=True)
    assert (tmp_path / "mine/jobs.ipynb").is_file()
    shutil.copytree(SOLUTIONS / "jobs", tmp_path / "mine", dirs_exist_ok=True)
    assert "Score: 100 of 100" in run("grade", "jobs", "mine", cwd=tmp_path, python=python).stdout
    assert not list(image.glob("runtime/venv/lib/*/site-packages/mrsim/**/solutions"))
    (tmp_path / "class").mkdir()
    (tmp_path / "mine").rename(tmp_path / "class/kim")
    told = run("lab", "class", "jobs", "class", "-o", "a.csv", cwd=tmp_path, python=python).stdout
    assert "kim: 100% like the reference solution `jobs`" in told
