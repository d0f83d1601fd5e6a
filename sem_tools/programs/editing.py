"""Edits source text at the places of its syntax tree, so that comments and layout stay."""

import ast
from collections.abc import Iterable
from itertools import accumulate
from typing import Any

Edit = tuple[int, int, str]
"""From one byte to another, and the new text."""


class SourceText:
    def __init__(self, source: str) -> None:
        self._bytes = source.encode()  # The tree counts columns in bytes.
        self._lines = self._bytes.splitlines(keepends=True)
        self._starts = [0, *accumulate(map(len, self._lines))]

    def start(self, node: Any) -> int:
        return self._starts[node.lineno - 1] + node.col_offset

    def end(self, node: Any) -> int:
        return self._starts[node.end_lineno - 1] + node.end_col_offset

    def begins_line(self, node: Any) -> bool:
        return not self._lines[node.lineno - 1][: node.col_offset].strip()

    def has_own_lines(self, node: Any) -> bool:
        rest = self._lines[node.end_lineno - 1][node.end_col_offset :].strip()
        return self.begins_line(node) and rest[:1] in (b"", b"#")

    def start_with_comments(self, node: Any) -> int:
        if not self.begins_line(node):
            return self.start(node)
        line = min(part.lineno for part in [node, *getattr(node, "decorator_list", ())]) - 1
        while line and self._is_comment(self._lines[line - 1]):
            line -= 1
        return self._starts[line]

    def before_bracket(self, node: Any) -> int:
        """Where the last entry of a dict or a call ends."""
        is_alone = not self._lines[node.end_lineno - 1][: node.end_col_offset - 1].strip()
        return self._starts[node.end_lineno - 1] if is_alone else self.end(node) - 1

    def removal(self, statement: ast.stmt) -> Edit:
        """Of a statement with its comments, and of a function with the blank lines after it."""
        if not self.has_own_lines(statement):
            return self.start(statement), self.end(statement), "pass"
        line, is_function = statement.end_lineno or 0, isinstance(statement, ast.FunctionDef)
        while is_function and line < len(self._lines) and not self._lines[line].strip():
            line += 1
        return self.start_with_comments(statement), self._starts[line], ""

    def edited(self, edits: Iterable[Edit]) -> str:
        text = self._bytes
        for start, end, new in sorted(edits, reverse=True):
            text = text[:start] + new.encode() + text[end:]
        return text.decode()

    @staticmethod
    def _is_comment(line: bytes) -> bool:
        """The last line of a long string can begin with # too."""
        return line.lstrip().startswith(b"#") and b'"""' not in line and b"'''" not in line
