"""Loading a file that is also a script, such as a job with `mrsim.run(...)` left at its end.

That call would run at each of hundreds of loads, on input that was not handed in. So top-level
statements are sorted into two kinds. One is needed if it sets a variable that the student's
functions use, or that a needed statement does. It runs as written. Any other is optional, and is
compiled inside a `with`. It is abandoned if it starts a run, or reads a missing file into a
variable. After that, the file's other optional statements may fail too, as `print(result)` will.
"""

import ast
import symtable
import sys
from collections.abc import Iterable, Iterator
from functools import lru_cache
from types import CodeType

GUARD = "__optional_statement__"  # the built-in name of the `with` statement's function

_DEFINITIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef, ast.Import, ast.ImportFrom)
_EXPRESSION_SCOPES = ("lambda", "genexpr", "listcomp", "setcomp", "dictcomp")


class Abandoned(BaseException):
    """Not an Exception, so that the student's own `except` lets it pass."""


class OptionalStatement:
    """The context manager round one optional statement."""

    depth = 0  # how many are under way

    def __init__(self, assigns: bool) -> None:
        self._names = sys._getframe(1).f_globals
        # A bare call, such as `read_stop_words()`, may matter, so its missing file is reported.
        self._excused = (Abandoned, FileNotFoundError) if assigns else Abandoned

    def __enter__(self) -> None:
        OptionalStatement.depth += 1

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> bool:
        OptionalStatement.depth -= 1
        if isinstance(error, self._excused):
            self._names["__abandoned__"] = True
            return True
        return isinstance(error, Exception) and "__abandoned__" in self._names


class ScriptCompiler:
    def __init__(self, wanted: Iterable[str]) -> None:
        """`wanted` has the names that mrsim looks for in a file, such as `job`."""
        self._wanted = set(wanted)
        self.compile = lru_cache(maxsize=64)(self._compile)

    def _compile(self, source: bytes, file: str) -> CodeType:
        compile(source, file, "exec", dont_inherit=True)  # any SyntaxError is then the usual one
        tree = ast.parse(source, file)
        self._wanted.update(_taken_from_modules(tree))  # a file is compiled before its helpers
        needed = self._wanted | set(_used_by_definitions(source))
        variables = {name for statement in tree.body for name in _names(statement, ast.Store)}
        for index, statement in reversed(list(enumerate(tree.body))):
            assigned = set(_names(statement, ast.Store))
            changed = assigned | variables.intersection(_mutated(statement))
            if changed & needed or any(isinstance(n, _DEFINITIONS) for n in _walk(statement)):
                needed.update(_names(statement, ast.Load))
            elif index or ast.get_docstring(tree) is None:
                guard = ast.parse(f"with {GUARD}({bool(assigned)}): pass").body[0]
                assert isinstance(guard, ast.With)
                for node in ast.walk(guard):
                    ast.copy_location(node, statement)
                guard.body, tree.body[index] = [statement], guard
        return compile(tree, file, "exec", dont_inherit=True)


def _walk(node: ast.AST) -> Iterator[ast.AST]:
    """Like `ast.walk`, but without the bodies of functions, which a `def` does not run."""
    yield node
    for child in ast.iter_child_nodes(node):
        if not (isinstance(node, ast.FunctionDef) and isinstance(child, ast.stmt)):
            yield from _walk(child)


def _names(statement: ast.stmt, use: type[ast.expr_context]) -> Iterator[str]:
    return (n.id for n in _walk(statement) if isinstance(n, ast.Name) and isinstance(n.ctx, use))


def _mutated(statement: ast.stmt) -> Iterator[str]:
    """The `x` of `x.add(...)`, `x[key] = ...` and `x.field = ...`."""
    for node in _walk(statement):
        match node:
            case (
                ast.Expr(ast.Call(ast.Attribute(ast.Name(name))))
                | ast.Subscript(ast.Name(name), ctx=ast.Store())
                | ast.Attribute(ast.Name(name), ctx=ast.Store())
            ):
                yield name


def _used_by_definitions(source: bytes) -> Iterator[str]:
    """The global variables that the file's functions and classes use."""
    # Given bytes, it decodes them just as `compile` does.
    scopes = symtable.symtable(source, "", "exec").get_children()  # type: ignore[arg-type]
    scopes = [scope for scope in scopes if scope.get_name() not in _EXPRESSION_SCOPES]
    while scopes:
        scope = scopes.pop()
        scopes += scope.get_children()
        yield from (symbol.get_name() for symbol in scope.get_symbols() if symbol.is_global())


def _taken_from_modules(tree: ast.Module) -> Iterator[str]:
    """The `x` of `from helper import x`, and of `helper.x`."""
    imports = (node for node in ast.walk(tree) if isinstance(node, ast.Import))
    modules = {alias.asname or alias.name for node in imports for alias in node.names} - {"mrsim"}
    for node in ast.walk(tree):
        match node:
            case ast.ImportFrom(names=aliases):
                yield from (alias.name for alias in aliases)
            case ast.Attribute(ast.Name(module), name) if module in modules:
                yield name
