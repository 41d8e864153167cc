"""Proving from bytecode that a table is only read, so that no attempt need check it.

The proof knows a few plain forms: `TABLE[key]`, `key in TABLE`, `len(TABLE)`, `TABLE.get(key)`,
`sum(TABLE)` and a loop. Each must end at constants, so a dict of lists needs `TABLE[key][0]` or
`sum(TABLE[key])`. Any other use, or bytecode that is not understood, only means that the table is
checked after all.

Bytecode works on a stack. `TABLE[n + 1]` loads the table, works out the key on top of it, and then
subscripts. So from each load of the name, the proof counts the values that lie above the table
until an instruction takes the table itself, and asks whether that instruction only reads.
"""

import dis
from collections.abc import Container, Iterable
from types import CodeType

from mrsim.usercode.variables import instructions

_READERS = ("get", "items", "keys", "values", "index", "count")
_CONSUMERS = ("sum", "min", "max", "any", "all", "sorted", "list", "tuple", "set", "frozenset")
_BY_COMPUTED_NAME = {"globals", "locals", "vars", "eval", "exec", "getattr", "attrgetter", "slice"}
_BY_COMPUTED_NAME |= {"__dict__", "__globals__", "__closure__"}
_LOADS = ("LOAD_GLOBAL", "LOAD_DEREF", "LOAD_ATTR")
_NO_USE = ("STORE_", "DELETE_", "LOAD_FAST", "LOAD_CLOSURE", "MAKE_CELL")
# Instructions that work only on the top of the stack, and never jump.
_IN_A_KEY = (
    "LOAD_", "CALL", "PRECALL", "PUSH_NULL", "KW_NAMES", "BINARY_", "BUILD_TUPLE", "FORMAT_",
    "BUILD_STRING",
)  # fmt: skip


def only_reads(codes: Iterable[CodeType], name: str, depth: int, taken: Container[str]) -> bool:
    """Whether this code can change nothing through a variable that holds `depth` nested levels.

    The names that are `taken` do not mean Python's own functions.
    """
    for code in codes:
        steps = [step for step in instructions(code) if step.opname != "EXTENDED_ARG"]
        for at, step in enumerate(steps):
            if isinstance(step.argval, str) and step.argval in _BY_COMPUTED_NAME:
                return False
            if step.argval != name or step.opname.startswith(_NO_USE):
                continue
            before = steps[at - 1]
            is_builtin = before.opname == "LOAD_GLOBAL" and before.argval not in taken
            # After a jump, as in `(f if x else len)(TABLE)`, the function may be another.
            given_to = before.argval if is_builtin and not step.is_jump_target else ""
            if step.opname not in _LOADS or not _is_read(steps, at + 1, depth, given_to):
                return False
    return True


def _is_read(steps: list[dis.Instruction], at: int, depth: int, given_to: str) -> bool:
    """Whether the steps from `at` only read the value on top of the stack."""
    step = steps[at]
    if depth == 0 or step.opname == "CONTAINS_OP":
        return True
    if step.opname in ("PRECALL", "CALL"):
        return step.arg == 1 and (given_to == "len" or (depth == 1 and given_to in _CONSUMERS))
    # From Python 3.15, a comprehension saves its variables before it starts to loop.
    if step.opname in ("GET_ITER", "LOAD_FAST_AND_CLEAR", "UNPACK_SEQUENCE"):
        return depth == 1
    if step.opname in ("LOAD_ATTR", "LOAD_METHOD"):
        return depth == 1 and step.argval in _READERS
    above = 0  # how many values lie on it, while a key is worked out
    for after, step in enumerate(steps[at:], at + 1):
        if above == 1 and _is_subscript(step):
            return _is_read(steps, after, depth - 1, given_to)
        if not step.opname.startswith(_IN_A_KEY) or isinstance(step.argval, slice):
            return False
        above += dis.stack_effect(step.opcode, step.arg)
        if above < 1:
            return False
    return False


def _is_subscript(step: dis.Instruction) -> bool:
    return step.opname == "BINARY_SUBSCR" or (step.opname, step.argrepr) == ("BINARY_OP", "[]")
