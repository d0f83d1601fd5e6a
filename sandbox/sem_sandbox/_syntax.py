"""Parsing that threads can share."""

import ast
import threading

# Python 3.11 counts the parser's depth for the whole process, and two threads corrupt the count.
_parsing = threading.RLock()


def parse_source(source: str, filename: str = "<unknown>") -> ast.Module:
    with _parsing:
        return ast.parse(source, filename)
