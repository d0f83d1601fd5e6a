"""Reads a pack's formulas and code. Nothing here runs them."""

import ast
from collections.abc import Callable, Mapping
from typing import Any

from pydantic import ValidationError

from sem_sandbox import parse_source
from sem_tools.programs import Operation

SIGNS = {ast.Add: "+", ast.Sub: "-", ast.Mult: "*", ast.Div: "/", ast.Gt: ">", ast.Lt: "<"}
GRAMMAR = "slots, numbers, + - * / > <, abs(x), sqrt(x), log(x), min(x, y), max(x, y) and summaries of event slots"
STATISTICS = {"highest": "max", "lowest": "min"} | {
    name: name
    for name in "count times sum mean std share distinct since_last since_first".split()  # noqa: SIM905
}

Summarise = Callable[[str, str, float | None, tuple[str, float] | None], str]
"""From a statistic, a slot, a number of windows and a test, to the operand that stands for them."""


def read_formula(formula: str, columns: Mapping[str, str], summarise: Summarise) -> Operation | str:
    """The formula as a tree of data, with each of the row's own slots replaced by its column."""

    def summary(statistic: str, subject: ast.expr, windows: ast.expr | None = None) -> str:
        count, test = read(windows) if windows else None, None
        match subject:
            case ast.Compare(left=left, ops=[ast.Gt() | ast.Lt() as sign], comparators=[limit]):
                subject, test = left, (SIGNS[type(sign)], read(limit))
        is_window = count is None or (isinstance(count, float) and 0 < count <= 1e6)
        if not (
            isinstance(subject, ast.Name) and is_window and (not test or type(test[1]) is float)
        ):
            raise ValueError(f"{statistic} takes a slot, and may take a number of windows")
        return summarise(STATISTICS[statistic], subject.id, count, test)

    def read(node: ast.expr) -> Any:
        match node:
            case ast.Name(id=slot) if slot in columns:
                return columns[slot]
            case ast.Constant(value=int() | float() as value):
                return float(value)
            case ast.UnaryOp(op=ast.USub(), operand=operand):
                inner = read(operand)
                return -inner if isinstance(inner, float) else {"verb": "*", "of": [-1.0, inner]}
            case (
                ast.BinOp(left=left, op=sign, right=right)
                | ast.Compare(left=left, ops=[sign], comparators=[right])
            ) if type(sign) in SIGNS:
                return {"verb": SIGNS[type(sign)], "of": [read(left), read(right)]}
            case ast.Call(func=ast.Name(id=name), args=[_] | [_, _] as given, keywords=[]) if (
                name in STATISTICS
            ):
                return summary(name, *given)
            case ast.Call(func=ast.Name(id=verb), args=operands, keywords=[]):
                return {"verb": verb, "of": list(map(read, operands))}
        raise ValueError(f"{ast.unparse(node)!r} is not allowed; a formula has {GRAMMAR}")

    try:
        tree = read(_expression(formula))
        is_summary = isinstance(tree, str) and tree not in columns.values()
        return tree if is_summary else Operation.model_validate(tree)
    except (ValidationError, OverflowError) as error:
        raise ValueError(
            f"{formula!r} is not a formula of {GRAMMAR}, with a slot first in each function"
        ) from error


def bound_code(code: str, columns: Mapping[str, str | list[str]]) -> str:
    """A Python expression in which each slot has become `df[<its column, as a literal>]`."""

    class Binder(ast.NodeTransformer):
        def visit_Name(self, node: ast.Name) -> ast.expr:
            if node.id in columns:
                return _expression(f"df[{columns[node.id]!r}]")
            return ast.Name("STATE") if node.id == "state" else node

    return ast.unparse(Binder().visit(_expression(code)))


def _expression(source: str) -> ast.expr:
    try:
        match parse_source(f"({source.strip()}\n)").body:
            case [ast.Expr(value=value)]:
                return value
    except (SyntaxError, RecursionError, MemoryError):
        pass
    raise ValueError(f"{source[:200]!r} is not one expression")
