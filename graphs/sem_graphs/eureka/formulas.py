"""Reads a pack's formulas and code. Nothing here runs them."""

import ast
from collections.abc import Mapping
from typing import Any

from pydantic import ValidationError

from sem_sandbox import parse_source
from sem_tools.programs import Operation

SIGNS = {ast.Add: "+", ast.Sub: "-", ast.Mult: "*", ast.Div: "/", ast.Gt: ">", ast.Lt: "<"}
GRAMMAR = "slots, numbers, + - * / > <, abs(x), sqrt(x), log(x), min(x, y) and max(x, y)"


def read_formula(formula: str, columns: Mapping[str, str]) -> Operation:
    """The formula as a tree of data, with each slot's column in its place."""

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
            case ast.Call(func=ast.Name(id=verb), args=operands, keywords=[]):
                return {"verb": verb, "of": list(map(read, operands))}
        raise ValueError(f"{ast.unparse(node)!r} is not allowed; a formula has {GRAMMAR}")

    try:
        return Operation.model_validate(read(_expression(formula)))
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
