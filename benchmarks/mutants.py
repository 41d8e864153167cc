"""Does the grader notice small changes to a correct coordinator? `python benchmarks/mutants.py`

Each mutant has one mechanical change. It takes the suite's tests, in this process, until one
fails. One that gets 100 is a
survivor, and must be listed in `mutants.toml` with the reason why it does.
The exit status is 1 if a survivor is not listed, or if a listed one no longer survives.
"""

import argparse
import ast
import copy
import sys
import tempfile
import tomllib
from pathlib import Path
from unittest.mock import patch

from mrsim import MrsimError
from mrsim.exploration.api import master_makers
from mrsim.exploration.candidate import Copying
from mrsim.exploration.sampling import MAX_REDUCES
from mrsim.exploration.search import Search, run_search
from mrsim.grading.bench import Bench, Failure
from mrsim.grading.grader import case_of
from mrsim.grading.lab import find_lab
from mrsim.grading.trial import TrialRun

HERE = Path(__file__).parent
SOLUTIONS = HERE.parent / "tests" / "solutions"
LABS = {"coordinator": ["coordinator"], "recovery": ["recovery", "coordinator"]}

OPERATORS = {
    ast.Lt: [ast.LtE, ast.Gt],
    ast.LtE: [ast.Lt, ast.Gt],
    ast.Gt: [ast.GtE, ast.Lt],
    ast.GtE: [ast.Gt, ast.Lt],
    ast.Eq: [ast.NotEq],
    ast.NotEq: [ast.Eq],
    ast.In: [ast.NotIn],
    ast.NotIn: [ast.In],
    ast.Is: [ast.IsNot],
    ast.IsNot: [ast.Is],
    ast.And: [ast.Or],
    ast.Or: [ast.And],
    ast.Add: [ast.Sub],
    ast.Sub: [ast.Add],
}
PAIRS = [
    ("MAP", "REDUCE"),
    ("maps", "reduces"),
    ("map_slots", "reduce_slots"),
    ("timeout_s", "heartbeat_s"),
    ("all", "any"),
    ("min", "max"),
    ("running", "completed"),
]
SWAPS = dict(PAIRS) | {b: a for a, b in PAIRS}


def changed(node, **fields):
    new = copy.copy(node)
    vars(new).update(fields)
    return new


def replacements(node):
    """What may stand in the place of one node."""
    match node:
        case ast.Compare(ops=[op]):
            yield from (changed(node, ops=[kind()]) for kind in OPERATORS[type(op)])
        case ast.BoolOp() | ast.BinOp() | ast.AugAssign():
            yield from (changed(node, op=kind()) for kind in OPERATORS.get(type(node.op), ()))
        case ast.UnaryOp(op=ast.Not()):
            yield node.operand
        case ast.Constant(value=bool()):
            yield ast.Constant(not node.value)
        case ast.Constant(value=int()):
            yield ast.Constant(node.value + 1)
        case ast.Name(ctx=ast.Load()) if node.id in SWAPS:
            yield changed(node, id=SWAPS[node.id])
        case ast.Attribute(ctx=ast.Load()) if node.attr in SWAPS:
            yield changed(node, attr=SWAPS[node.attr])
        case ast.If() | ast.IfExp():
            yield from (changed(node, test=ast.Constant(value)) for value in (True, False))
        case ast.For():
            yield changed(node, body=[*node.body, ast.Break()])
        case ast.Continue():
            yield ast.Break()
    if isinstance(node, ast.BoolOp):  # without each of its terms
        for term in node.values:
            rest = [value for value in node.values if value is not term]
            yield changed(node, values=rest) if len(rest) > 1 else rest[0]
    if isinstance(node, ast.BinOp) and isinstance(node.op, ast.BitOr):  # of types
        yield from (node.left, node.right)
    if isinstance(
        node, ast.Expr | ast.Assign | ast.AugAssign | ast.Delete | ast.Return | ast.Continue
    ):
        yield ast.Pass()


class Replacing(ast.NodeTransformer):
    def __init__(self, old, new):
        self.old, self.new = old, new

    def visit(self, node):
        return self.new if node is self.old else self.generic_visit(node)


def mutants(source):
    """Each one's name and source. The name is its function, and the line before and after."""
    before = ast.unparse(ast.parse(source)).splitlines()
    names = set()
    for number, (function, node) in enumerate(nodes(ast.parse(source))):
        for choice in range(len(list(replacements(node)))):
            tree = ast.parse(source)
            _, target = nodes(tree)[number]
            Replacing(target, list(replacements(target))[choice]).visit(tree)
            after = ast.unparse(ast.fix_missing_locations(tree)).splitlines()
            old, new = next(
                (a, b) for a, b in zip([*before, ""], [*after, ""], strict=False) if a != b
            )
            if isinstance(node, ast.For):
                old, new = ast.unparse(node).splitlines()[0], "only once"
            name = f"{function}: {old.strip()} => {new.strip()}"
            while name in names:
                name += " (again)"
            names.add(name)
            yield name, "\n".join(after)


def nodes(tree):
    functions = [node for node in ast.walk(tree) if isinstance(node, ast.FunctionDef)]
    return [(f.name, node) for f in functions for line in f.body for node in ast.walk(line)]


class ThisProcess:
    """Stands in for the student's process. No mutant has a `while`, so none can hang it."""

    def __init__(self, folder):
        self.folder = Path(folder)

    def run(self, trial):
        run, file = TrialRun(), self.folder / trial.file
        try:
            player = master_makers(file)[0]
            run.value = copy.deepcopy(trial).perform(player, run.lines.append)
        except MrsimError as error:
            run.error = str(error)
        return run


def search_once(bench, kinds, samples, shapes=(), max_faults=1, max_reduces=MAX_REDUCES):
    """The suite's search, without the grader's second pass."""
    seed = bench.rng.getrandbits(32)
    search = Search(tuple(kinds), tuple(shapes), max_faults, samples, seed, max_reduces)
    if not run_search(Copying(master_makers(bench.folder / "coordinator.py")[1]), search).ok:
        bench.fail("A rule is broken.")


def first_failure(names, source):
    tests = [(lab, test) for lab in map(find_lab, names) for test in lab.tests]
    tests.sort(key=lambda pair: pair[1].name.startswith("any-"))  # searches take the longest
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "coordinator.py").write_text(source, encoding="utf-8")
        for lab, test in tests:
            try:
                test.body(Bench(ThisProcess(folder), case_of(test, None)))
            except Failure:
                return f"{lab.name}/{test.name}"
    return None


# Only passing or failing matters here, so no failure is shrunk.
@patch("mrsim.grading.conduct.search_schedules", search_once)
@patch("mrsim.grading.bench.fewest_faults", lambda faults, fails: faults)
@patch("mrsim.exploration.search._smallest", lambda candidate, search, rng, first: (0, first))
def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("solutions", nargs="*", default=list(LABS), help=" or ".join(LABS))
    parser.add_argument("--only", default="", help="Only mutants with this in their name.")
    options = parser.parse_args()
    harmless = tomllib.loads((HERE / "mutants.toml").read_text(encoding="utf-8"))
    surprises = 0
    for solution in options.solutions:
        source = (SOLUTIONS / solution / "coordinator.py").read_text(encoding="utf-8")
        listed = {name for group in harmless.get(solution, ()) for name in group["mutants"]}
        count = survivors = 0
        for name, mutant in mutants(source):
            if options.only in name:
                failure = first_failure(LABS[solution], mutant)
                surprise = (failure is None) != (name in listed)
                count, survivors = count + 1, survivors + (failure is None)
                surprises += surprise
                print(f"{'!' if surprise else ' '} {failure or 'SURVIVES':<32} {name}", flush=True)
        print(f"{solution}: {count} mutants, {survivors} survive.")
    sys.exit(1 if surprises else 0)


if __name__ == "__main__":
    main()
