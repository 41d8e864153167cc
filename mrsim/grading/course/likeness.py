"""How alike two programs are, whatever their names, comments and layout. It never costs points.

Pygments cuts a program into tokens, and every name, string and number becomes one placeholder. A
program is then the set of hashes of all its runs of `RUN_TOKENS` tokens, less those of the
code that was handed out. Renaming changes no hash. Moving a function, or editing a line,
changes only the few runs that cross that place. Two programs are alike if most of the smaller
set is in the larger one, so padding does not hide a copy.
"""

import ast
import re
import warnings
import zlib
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from contextlib import suppress
from functools import cache, lru_cache
from pathlib import Path
from textwrap import dedent

import msgspec
from pygments.lexers import get_lexer_by_name
from pygments.token import Comment, Name, Number, String, is_token_subtype

from mrsim.grading.course.notebooks import code_cells
from mrsim.grading.lab import NAMES, Lab, shipped
from mrsim.grading.student.submission import BUILT_IN
from mrsim.grading.student.workspace import is_clutter
from mrsim.programs.languages import SUPPORT

RUN_TOKENS = 16
MIN_SHARE = 0.5
MIN_SHARED_RUNS = 100  # about ten lines: there are few ways to write anything shorter
# A short task leaves few choices, so programs that share fewer runs must share more of them.
SHORT_RUNS, SHORT_SHARE = 250, 0.8
NEARLY_ALL = 0.9
MAX_CODE_BYTES = 300_000  # of one submission; Pygments reads this much in about a second
MAX_NAMED = 3  # classmates in one row

_LEXERS = {".py": "python", ".go": "go", ".java": "java"}
# The reference solutions are not installed with mrsim, so their hashes are.
REFERENCES = Path(__file__).with_name("references.json")
_TESTS = re.compile(r"^test_|_test\.go$|Tests?\.java$")
_MARKS = ((Name, "N"), (String, "S"), (Number, "0"))

TokenHashes = frozenset[int]


def token_hashes(paths: Iterable[Path]) -> TokenHashes:
    runs: set[int] = set()
    left_bytes = MAX_CODE_BYTES
    for size_bytes, path in sorted((path.stat().st_size, path) for path in paths):
        if path.suffix in _LEXERS and size_bytes <= left_bytes:
            left_bytes -= size_bytes
            runs |= _runs(path.read_text("utf-8-sig", "replace"), _LEXERS[path.suffix])
    return frozenset(runs)


def own_work(folder: Path, lab: Lab) -> TokenHashes:
    """The hashes of a submission, without its tests and what was handed out."""
    return token_hashes(_code_in(folder)) - _handed_out(lab)


def like_solutions(work: TokenHashes, solutions: Mapping[str, TokenHashes]) -> list[str]:
    """A note for the solution that the work is most like, if it is like any."""
    shared = {name: len(work & runs) for name, runs in solutions.items()}
    shares = {n: _share(shared[n], len(work), len(solutions[n])) for n in solutions}
    best = max(shares, key=lambda name: (shares[name], shared[name]), default=None)
    return [f"{shares[best]:.0%} like {best}"] if best and shares[best] else []


def like_classmates(works: Mapping[str, TokenHashes]) -> dict[str, list[str]]:
    """For each student, notes on the classmates whose work is most like theirs."""
    holders: dict[int, list[str]] = defaultdict(list)
    for student, work in works.items():
        for run in work:
            holders[run].append(student)
    # What a third of a large class wrote is the obvious way, or was shown in a lecture.
    common = {run for run, names in holders.items() if len(names) > max(10, len(works) / 3)}
    notes = {}
    for student, work in works.items():
        shares = {}
        rare = Counter(name for run in work - common for name in holders[run])
        for other, theirs in works.items():
            share = _share(len(work & theirs), len(work), len(theirs)) if other != student else 0
            if share >= NEARLY_ALL or (
                share and _share(rare[other], len(work - common), len(theirs - common))
            ):
                shares[other] = share
        closest = sorted(shares, key=lambda name: (-shares[name], name))
        notes[student] = [f"{shares[name]:.0%} like {name}" for name in closest[:MAX_NAMED]]
        if len(closest) > MAX_NAMED:
            notes[student].append(f"like {len(closest) - MAX_NAMED} more")
    return notes


def _share(shared: int, *sizes: int) -> float:
    """How much of the smaller set is shared, or 0 if that is too little to mention."""
    share = shared / min(sizes) if shared >= MIN_SHARED_RUNS else 0.0
    return share if share >= (SHORT_SHARE if shared < SHORT_RUNS else MIN_SHARE) else 0.0


def known_solutions(lab: Lab, apart_from: Path | None = None) -> dict[str, TokenHashes]:
    """mrsim's own source and the reference solutions, each by what a note calls it.

    In an instructor's own lab, any code that is neither handed out nor in `apart_from` counts.
    """
    stored = msgspec.json.decode(REFERENCES.read_bytes(), type=dict[str, TokenHashes])
    found = {f"the reference solution `{name}`": runs for name, runs in stored.items()}
    if lab.address not in NAMES:
        public = {lab.folder / "suite.py", *lab.named_files("hand_out")}
        public.update(*(each.starter_files() for each in lab.in_each_language()))
        places = defaultdict(list)
        for path in _code_in(lab.folder):
            if path not in public and apart_from not in path.parents:
                places[path.relative_to(lab.folder).parts[0]].append(path)
        found |= {f"the lab's {place}": token_hashes(paths) for place, paths in places.items()}
    handed_out = _handed_out(lab)
    return {name: runs - handed_out for name, runs in (found | _mrsims_source()).items()}


@cache
def _mrsims_source() -> dict[str, TokenHashes]:
    """Each module that students may not import, and each of its classes, to be copied alone."""
    found = {}
    package = Path(__file__).parents[2]
    for module in BUILT_IN:
        path = package.joinpath(*module.split(".")[1:])
        for file in sorted(path.glob("*.py")) if path.is_dir() else [path.with_suffix(".py")]:
            code = file.read_text("utf-8")
            found[f"mrsim's {file.relative_to(package).as_posix()}"] = _runs(code, "python")
            for node in ast.parse(code).body:
                if isinstance(node, ast.ClassDef):
                    found[f"mrsim's {node.name}"] = _runs(ast.unparse(node), "python")
    return found


def _code_in(folder: Path) -> list[Path]:
    return [
        path
        for path in sorted(folder.rglob("*"))
        if path.suffix in _LEXERS and path.is_file() and not _TESTS.search(path.name)
        if not any(map(is_clutter, path.relative_to(folder).parts))
    ]


def _handed_out(lab: Lab) -> TokenHashes:
    """The starters, and the code in the handout and the notebook."""
    snippets = []
    for path in lab.documents():
        if path.suffix == ".ipynb":
            with suppress(ValueError):
                snippets += code_cells(path)
        else:
            text = path.read_text("utf-8-sig", "replace")
            snippets += re.findall(r"^ *```\w*\n(.*?)^ *```", text, re.MULTILINE | re.DOTALL)
    starters = (path for path in lab.folder.glob("starter*/**/*") if path.is_file())
    return token_hashes([*starters, *SUPPORT.iterdir()]).union(
        *(_runs(dedent(code), "python") for code in snippets)
    )


@lru_cache(maxsize=256)  # a class shares the starters
def _runs(code: str, language: str) -> TokenHashes:
    tokens: list[str] = []
    for kind, text in get_lexer_by_name(language).get_tokens(
        _bare(code) if language == "python" else code
    ):
        if is_token_subtype(kind, Comment) or not text.strip():
            continue
        token = next((mark for each, mark in _MARKS if is_token_subtype(kind, each)), text)
        if token != "S" or tokens[-1:] != ["S"]:  # a string comes in pieces
            tokens.append(token)
    runs = (tokens[at : at + RUN_TOKENS] for at in range(len(tokens) - RUN_TOKENS + 1))
    return frozenset(zlib.crc32(" ".join(run).encode(errors="replace")) for run in runs)


def _bare(code: str) -> str:
    """Python in one layout, without its imports, docstrings, annotations and prints."""
    with (
        suppress(SyntaxError, ValueError, RecursionError, MemoryError),
        warnings.catch_warnings(action="ignore"),
    ):
        return ast.unparse(_Stripper().generic_visit(ast.parse(code)))
    return code


class _Stripper(ast.NodeTransformer):
    def visit(self, node: ast.AST) -> ast.AST | None:
        match node:
            case (
                ast.Import()
                | ast.ImportFrom()
                | ast.Expr(ast.Constant() | ast.Call(ast.Name("print")))
                | ast.AnnAssign(value=None)
            ):
                return None
            case ast.AnnAssign(target=target, value=ast.expr() as value):
                node = ast.copy_location(ast.Assign([target], value), node)
            case ast.arg():
                node.annotation = None
            case ast.FunctionDef():
                node.returns = None
        return self.generic_visit(node)


def store_references() -> None:
    """Run this module in a checkout after a change to tests/solutions."""
    folders = sorted(path for path in shipped("tests").glob("solutions/*") if path.is_dir())
    runs = {folder.name: sorted(token_hashes(_code_in(folder))) for folder in folders}
    lines = (f'"{name}": {msgspec.json.encode(each).decode()}' for name, each in runs.items())
    REFERENCES.write_text("{\n" + ",\n".join(lines) + "\n}\n", encoding="utf-8")


if __name__ == "__main__":
    store_references()
