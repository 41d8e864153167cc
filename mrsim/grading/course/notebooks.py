"""The files that a notebook's cells would write. The notebook is read, and never run."""

import ast
import re
from contextlib import suppress
from pathlib import Path, PurePosixPath

import msgspec

_MAGIC = re.compile(r"\s*%%(?:writefile|file) +(-a +|--append +)?(.+)\n")
_SHELL_LINE = re.compile(r"^[%!].*", re.MULTILINE)


class _Cell(msgspec.Struct):
    cell_type: str
    source: str | list[str] = ""


class _Notebook(msgspec.Struct):
    cells: list[_Cell]


def code_cells(path: Path) -> list[str]:
    """Raises ValueError if the file is no notebook."""
    try:
        cells = msgspec.json.decode(path.read_text("utf-8-sig"), type=_Notebook).cells
    except (msgspec.DecodeError, RecursionError):
        raise ValueError("it is no notebook") from None
    return ["".join(c.source).replace("\r\n", "\n") for c in cells if c.cell_type == "code"]


def written_files(path: Path) -> dict[PurePosixPath, str]:
    """Each file's text after all the cells, by its place relative to the notebook."""
    files: dict[PurePosixPath, str] = {}
    for cell in code_cells(path):
        if magic := _MAGIC.match(cell):
            place = _inside(magic[2].strip().strip("\"'"))
            text = cell[magic.end() :].removesuffix("\n") + "\n"
            files[place] = files.get(place, "") + text if magic[1] else text
        else:
            files |= _written_by_python(cell)
    return files


def _written_by_python(cell: str) -> dict[PurePosixPath, str]:
    """Files written by `Path(NAME).write_text(TEXT)` or `open(NAME, "w")`, from literals."""
    files = {}
    literals: dict[str, str] = {}

    def literal(node: ast.expr) -> str | None:
        if isinstance(node, ast.Constant) and isinstance(node.value, str):
            return node.value
        return literals.get(node.id) if isinstance(node, ast.Name) else None

    with suppress(SyntaxError, ValueError, RecursionError):
        for statement in ast.parse(_SHELL_LINE.sub("", cell)).body:
            match statement:
                case ast.Assign([ast.Name(variable)], value) if text := literal(value):
                    literals[variable] = text
                case ast.Expr(
                    ast.Call(
                        ast.Attribute(ast.Call(_, [name, *_]), "write_text" | "write"), [value, *_]
                    )
                ) | ast.With(
                    [ast.withitem(ast.Call(_, [name, ast.Constant("w"), *_]))],
                    [ast.Expr(ast.Call(ast.Attribute(_, "write"), [value]))],
                ):
                    if (file := literal(name)) and (text := literal(value)):
                        files[_inside(file)] = text
    return files


def _inside(name: str) -> PurePosixPath:
    """A place outside the notebook's folder, such as Colab's /content, counts by its last part."""
    place = PurePosixPath(name.replace("\\", "/").replace(":", "/../"))
    return PurePosixPath(place.name) if place.is_absolute() or ".." in place.parts else place
