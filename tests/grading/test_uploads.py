"""The work that gets graded is the student's, in whatever shape it was handed in."""

import json
import shutil
import sys
import zipfile
from dataclasses import replace

import pytest
from grading.bugs import SOLUTIONS

import mrsim
from mrsim.errors import MrsimError
from mrsim.grading.course import uploads
from mrsim.grading.course.classroom import grade_upload
from mrsim.grading.course.downloads import find_uploads
from mrsim.grading.course.uploads import Upload, unpack_upload
from mrsim.grading.lab import find_lab, start_lab
from mrsim.grading.student import workspace

JOBS = find_lab("jobs")
STARTER = (JOBS.folder / "starter/mean.py").read_text("utf-8").encode()  # LF in any checkout
WORK = b"# mine\n"


def write(folder, files):
    """A dict in place of a file's bytes makes a zip."""
    for name, content in files.items():
        path = folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        if isinstance(content, bytes):
            path.write_bytes(content)
            continue
        with zipfile.ZipFile(path, "w") as archive:
            for inner, data in content.items():
                if isinstance(data, dict):
                    data = (write(folder / ".inner", {inner: data}) / inner).read_bytes()
                archive.writestr(inner, data)
    return folder


def unpacked(tmp_path, files):
    (upload,), strays = find_uploads(write(tmp_path / "class", files))
    assert strays == []
    (tmp_path / "root").mkdir()
    folder, _, doubts = unpack_upload(upload, JOBS, tmp_path / "root")
    return upload.student, folder, doubts


def notebook(*cells):
    cells = [{"cell_type": "code", "source": cell.splitlines(keepends=True)} for cell in cells]
    return json.dumps({"cells": [{"cell_type": "markdown", "source": "Hi"}, *cells]}).encode()


SHAPES = {
    "a cell writes it": {"kim/lab.ipynb": notebook("1", "%%writefile mean.py\n# mine")},
    "a cell replaces the starter": {
        "kim/lab.ipynb": notebook("%%file mean.py\nold", "\n%%writefile 'mean.py'\r\n# mine\r\n"),
        "kim/mean.py": STARTER,
    },
    "a cell in Colab": {"kim.ipynb": notebook("%%writefile /content/mean.py\n# mine")},
    "a cell with write_text": {
        "kim/a.ipynb": notebook("!ls\nPath('mean.py').write_text('# mine\\n')")
    },
    "a cell with open": {
        "kim/a.ipynb": notebook("code = '# mine\\n'\nwith open('mean.py', 'w') as f: f.write(code)")
    },
    "a cell and its file": {
        "kim/a.ipynb": notebook("%%writefile mean.py\n# mine"),
        "kim/mean.py": WORK,
    },
    "too deep": {"kim/a/_lab/mean.py": WORK},
    "capitals": {"kim/Mean.py": WORK},
    "second download": {"kim/mean (1).py": WORK, "kim/mean.py": STARTER},
    "beside the starter": {"kim/a/mean.py": STARTER.replace(b"\n", b"\r\n"), "kim/b/mean.py": WORK},
    "zip": {"kim.ZIP": {"lab/mean.py": WORK, "__MACOSX/lab/mean.py": b"\0"}},
    "zip from PowerShell": {"kim.zip": {"lab\\mean.py": WORK}},
    "zip in a folder": {"kim/lab.zip": {"./mean.py": WORK}},
    "zip in a zip": {"kim.zip": {"lab.zip": {"mean.py": WORK}}},
    "zip and its contents": {"kim.zip": {"mean.py": WORK}, "kim/mean.py": WORK},
    "environment": {"kim/x/y/mean.py": WORK, "kim/site-packages/mean.py": b"theirs"},
    "Jupyter's copy": {"kim/mean.py": WORK, "kim/.ipynb_checkpoints/mean.py": b"old"},
}


@pytest.mark.parametrize("shape", SHAPES)
def test_the_work_is_found(shape, tmp_path):
    student, folder, doubts = unpacked(tmp_path, SHAPES[shape])
    assert (student, (folder / "mean.py").read_bytes(), doubts) == ("kim", WORK, [])


def test_the_files_from_canvas_are_gathered_by_student(tmp_path):
    work = b"import my_tools"
    files = {"kim_LATE_4411_900001_mean-2.py": work, "kim_LATE_4411_900002_my_tools-1.py": b"x"}
    student, folder, doubts = unpacked(tmp_path, files)
    assert (student, doubts) == ("kim_LATE_4411", [])
    assert [(folder / name).read_bytes() for name in ("mean.py", "my_tools.py")] == [work, b"x"]


def test_a_lab_whose_own_files_are_numbered(tmp_path):
    lab = replace(JOBS, files=("part-1.py", "part-2.py"))
    files = {"kim.zip": {"lab/part-1.py": b"one", "lab/part-2-1 (1).py": b"two"}}
    (upload,), _ = find_uploads(write(tmp_path / "class", files))
    folder, _, doubts = unpack_upload(upload, lab, tmp_path / "root")
    assert ([(folder / name).read_bytes() for name in lab.files], doubts) == ([b"one", b"two"], [])


def test_dated_zips_are_not_taken_for_one_student(tmp_path):
    found, strays = find_uploads(
        write(tmp_path, {"lab_2024_01_al.zip": {}, "lab_2024_01_bo.zip": {}, "list.csv": b""})
    )
    assert [upload.student for upload in found] == ["lab_2024_01_al", "lab_2024_01_bo"]
    assert strays == ["list.csv"]


def test_of_two_versions_the_fuller_is_graded_and_the_other_is_named(tmp_path):
    files = {"kim/mean.py": b"old", "kim/lab/mean.py": WORK, "kim/lab/sort.py": WORK}
    _, folder, doubts = unpacked(tmp_path, files)
    assert (folder / "mean.py").read_bytes() == WORK
    assert doubts == ["graded lab/mean.py, but mean.py differs"]


@pytest.mark.parametrize("other", ["mean_final.py", "old/My Mean v2.py", "mean.py.txt"])
def test_a_version_under_another_name_is_named(other, tmp_path):
    files = {
        "mean.py": b"import mean_tools",
        other: WORK,
        "mean_tools.py": b"",
        "test_mean.py": b"",
    }
    doubts = unpacked(tmp_path, {f"kim/{name}": data for name, data in files.items()})[2]
    assert doubts[0] == f"graded mean.py, but {other} differs"


WORDCOUNT = (SOLUTIONS / "jobs/wordcount.py").read_bytes()
ONE_TEST = "from mrsim.grading.lab import find_lab, Lab\nlab = Lab('', '1', {!r})\n"
ONE_TEST += "lab.tests = find_lab('jobs').tests[:1]"


@pytest.mark.parametrize(
    "files",
    [
        {"WORDCOUNT.PY": WORDCOUNT},
        {"wordcount (1).py": WORDCOUNT},
        {"lab.zip": {"lab/wordcount.py": WORDCOUNT}},
        {"Wordcount.py": b"from Mean import *", "Mean-1.py": WORDCOUNT},
    ],
    ids=["capitals", "second download", "zip", "imported by its own name"],
)
def test_a_folder_gets_one_grade_alone_and_in_a_class(files, tmp_path):
    suite = ONE_TEST.format(("wordcount.py", "mean.py")).encode()
    lab, folder = write(tmp_path / "short", {"suite.py": suite}), write(tmp_path / "kim", files)
    before = sorted(folder.rglob("*"))
    alone = mrsim.grade(lab, folder)
    assert alone.score == grade_upload(str(lab), None, Upload("kim", [("", folder)])).score == 8
    assert alone.doubts[0].startswith("found under another name or place: wordcount.py")
    assert sorted(folder.rglob("*")) == before


def both_grades(tmp_path, files):
    suite = ONE_TEST.format(("wordcount.py",)).encode()
    lab, folder = write(tmp_path / "short", {"suite.py": suite}), write(tmp_path / "kim", files)
    return mrsim.grade(lab, folder), grade_upload(str(lab), None, Upload("kim", [("", folder)]))


def cell(name):
    return notebook(f"%%writefile {name}\n{WORDCOUNT.decode()}")


@pytest.mark.parametrize(
    ("code", "files", "found"),
    [
        (b"from mine import *", {"mine (1).py": WORDCOUNT}, "mine.py"),
        (b"from mine import *", {"lab.ipynb": cell("mine.py")}, "mine.py"),
        (b"from lib.mine import *", {"lab.ipynb": cell("lib/mine.py")}, "lib"),
        (b"STOP = open('stop.txt').read()\n" + WORDCOUNT, {"stop-1.txt": b""}, "stop.txt"),
        (b"# a demo\n" + WORDCOUNT, {"lab.ipynb": cell("demo.py"), "line-1.txt": b""}, None),
    ],
    ids=["numbered", "in a notebook", "package", "data", "unused"],
)
def test_helpers_are_found_alone_as_in_a_class(code, files, found, tmp_path):
    alone, in_class = both_grades(tmp_path, {"wordcount.py": code, **files})
    assert alone.score == in_class.score == 8
    assert alone.doubts == ([f"found under another name or place: {found}"] if found else [])


def test_work_is_found_beside_a_large_input(tmp_path, monkeypatch):
    monkeypatch.setattr(workspace, "MAX_COPIED_BYTES", 10_000)
    files = {"lab/wordcount.py": WORDCOUNT, "input.txt": bytes(20_000)}
    alone, in_class = both_grades(tmp_path, files)
    assert alone.score == in_class.score == 8


def test_a_folder_that_is_too_large_to_search_says_so(tmp_path, monkeypatch):
    monkeypatch.setattr(workspace, "MAX_COPIED_BYTES", 10_000)
    files = {"lab.zip": {"wordcount.py": WORDCOUNT, "input.txt": bytes(20_000)}}
    assert "too large to search" in both_grades(tmp_path, files)[0].doubts[0]


def test_the_replay_command_names_an_own_lab_wherever_the_work_was_found(tmp_path):
    alone, _ = both_grades(tmp_path, {"lab/wordcount.py": b"def mapper(key, line): return []"})
    assert str((tmp_path / "short").resolve()) in alone.tests[0].output


def test_a_damaged_zip_is_a_doubt(tmp_path):
    assert unpacked(tmp_path, {"kim.zip": b"PK"})[2] == [
        "kim.zip is unread: File is not a zip file"
    ]


def test_a_zip_writes_nothing_outside_and_no_more_than_the_limit(tmp_path, monkeypatch):
    monkeypatch.setattr(uploads, "MAX_UPLOAD_BYTES", 1000)
    files = {"../../up.py": b"x", "mean.py": WORK, "input.txt": b"x" * 1000}
    _, folder, doubts = unpacked(tmp_path, {"kim.zip": files})
    assert list(tmp_path.rglob("*.py")) == [folder / "mean.py"]
    assert not list(tmp_path.rglob("input.txt"))
    assert doubts == ["kim.zip is unread: the upload is over 1 kB"]


def test_one_students_folder_is_no_class(tmp_path):
    with pytest.raises(MrsimError, match="use `mrsim grade`"):
        find_uploads(write(tmp_path, {"mean.py": WORK}))


def test_canvas_numbers_may_be_short(tmp_path):
    names = ["d_55_567893_mean.py", "d_55_7_more.zip", "e_1235_4567_mean.py", "marks_2024_01_a.csv"]
    found, strays = find_uploads(write(tmp_path, dict.fromkeys(names, WORK)))
    assert {upload.student: len(upload.parts) for upload in found} == {"d_55": 2, "e_1235": 1}
    assert strays == ["marks_2024_01_a.csv"]


def test_a_renamed_file_is_not_there_twice(tmp_path):
    _, folder, _ = unpacked(tmp_path, {"kim/Mean-1.py": WORK, "kim/tools (1).py": b""})
    assert sorted(path.name for path in folder.iterdir()) == ["mean.py", "tools.py"]


def test_cells_append_and_write_helpers_but_nothing_outside(tmp_path):
    cells = ["mean.py\na", "-a mean.py\nb", "tools/more.py\nc", "../../up.py\nd"]
    files = {"kim/a.ipynb": notebook(*(f"%%writefile {cell}" for cell in cells))}
    _, folder, _ = unpacked(tmp_path, files)
    written = {p.relative_to(folder).as_posix(): p.read_text() for p in tmp_path.rglob("*.py")}
    assert written == {"mean.py": "a\nb\n", "tools/more.py": "c\n", "up.py": "d\n"}


def test_a_file_is_preferred_to_a_cell_that_differs(tmp_path):
    files = {"kim/a.ipynb": notebook("%%writefile mean.py\nold"), "kim/mean.py": WORK}
    _, folder, doubts = unpacked(tmp_path, files)
    assert (folder / "mean.py").read_bytes() == WORK
    assert doubts == ["graded mean.py, but mean.py in a.ipynb differs"]


def test_a_tar_file(tmp_path):
    write(tmp_path / "work", {"lab/mean.py": WORK})
    shutil.make_archive(tmp_path / "class/kim", "gztar", tmp_path / "work")
    student, folder, doubts = unpacked(tmp_path, {})
    assert (student, (folder / "mean.py").read_bytes(), doubts) == ("kim", WORK, [])


def gathered(folder, names):
    found, strays = find_uploads(write(folder, dict.fromkeys(names, WORK)))
    assert strays == []
    return {upload.student: [name for name, _ in upload.parts] + upload.doubts for upload in found}


def test_the_flat_download_from_moodle(tmp_path):
    names = [
        "Zoë de Wit_4411_assignsubmission_file_mean.py",
        "Zoë de Wit_4411_assignsubmission_file_my_tools.py",
        "Zoë de Wit_4411_assignsubmission_onlinetext_onlinetext.html",
        "Zoë de Wit_4412_assignsubmission_file_lab.zip",
        "Participant_17_assignsubmission_file_lab_2024_01_a.py",
    ]
    assert gathered(tmp_path, names) == {
        "Zoë de Wit_4411": ["mean.py", "my_tools.py", "onlinetext.html"],
        "Zoë de Wit_4412": ["lab.zip"],
        "Participant_17": ["lab_2024_01_a.py"],
    }


def test_moodles_folders_of_one_student_make_one_row(tmp_path):
    names = ["Al_1_assignsubmission_file/mean.py", "Al_1_assignsubmission_onlinetext/a.html"]
    assert list(gathered(tmp_path, names)) == ["Al_1"]


def test_the_download_from_blackboard(tmp_path):
    names = [
        "Lab_1 jobs_k_lee_attempt_2025-03-01-09-00-00.txt",
        "Lab_1 jobs_k_lee_attempt_2025-03-01-09-00-00_sort.py",
        "Lab_1 jobs_k_lee_attempt_2025-03-02-09-00-00_mean.py",
        "Lab_1 jobs_k_lee_attempt_2025-03-02-09-00-00_my_tools.py",
        "Lab_1 jobs_k_lee_attempt_2025-03-03-09-00-00.txt",
        "Lab_1 jobs_s123_poging_2025-03-01-09-00-00_lab.zip",
        "Lab_1 jobs_only.text_attempt_2025-03-01-09-00-00.txt",
    ]
    assert gathered(tmp_path, names) == {
        "k_lee": ["mean.py", "my_tools.py", "graded the last of 2 attempts"],
        "s123": ["lab.zip"],
        "only.text": [],
    }


@pytest.mark.parametrize(
    ("files", "named"),
    [
        ({"kim/mean.py": STARTER, "kim/average.py": WORK}, "average.py"),
        (
            {"kim/mean.py": b"\xef\xbb\xbf" + STARTER + b"\n", "kim/kim_mean.py": WORK},
            "kim_mean.py",
        ),
        ({"kim/mean.py": STARTER, "kim/jobs.ipynb": notebook("def mapper(): ...")}, "jobs.ipynb"),
        ({"kim/a/sort.py": WORK, "kim/a/mean.py": STARTER, "kim/b/mean.py": WORK}, "b/mean.py"),
        ({"kim/sort.py": WORK, "kim/mean.py.docx": WORK, "kim/book.txt": WORK}, "mean.py.docx"),
        ({"kim.rar": b"Rar!"}, "kim.rar"),
    ],
)
def test_work_that_is_not_graded_is_named(files, named, tmp_path):
    (doubt,) = unpacked(tmp_path, files)[2]
    assert "mean.py" in doubt.partition(" but ")[0]
    assert doubt.endswith(f"but not graded: {named}")


@pytest.mark.parametrize("work", [{}, {"mean.py": b"import tools", "tools.py": WORK}])
def test_an_unfinished_lab_raises_no_doubt(work, tmp_path):
    start_lab("jobs", tmp_path / "class/kim")
    write(tmp_path / "class/kim", work)
    assert unpacked(tmp_path, {})[2] == []


def test_a_damaged_notebook_is_a_doubt(tmp_path):
    assert "a.ipynb is unread: it is no notebook" in unpacked(tmp_path, {"kim/a.ipynb": b"{"})[2]


def test_a_numbered_data_file_has_both_names(tmp_path):
    _, folder, _ = unpacked(tmp_path, {"kim/mean.py": WORK, "kim/stop-1.txt": b"a"})
    assert (folder / "stop.txt").read_text() == (folder / "stop-1.txt").read_text() == "a"


@pytest.mark.skipif(sys.platform == "win32", reason="links need special rights")
def test_a_link_out_of_the_upload_is_not_followed(tmp_path):
    write(tmp_path, {"secret.txt": b"hush", "class/kim/lab/work.txt": WORK})
    (tmp_path / "class/kim/data.txt").symlink_to(tmp_path / "secret.txt")
    (tmp_path / "class/kim/mean.py").symlink_to("lab/work.txt")
    _, folder, doubts = unpacked(tmp_path, {})
    assert ((folder / "mean.py").read_bytes(), (folder / "data.txt").exists()) == (WORK, False)
    assert doubts == ["data.txt is unread: it is a link that leads out of the upload"]
