"""The typed tools that MCP, LangChain and the command render."""

from sem_tools.tools.applying import apply
from sem_tools.tools.exploring import explore, query
from sem_tools.tools.operators import operator_tools
from sem_tools.tools.replies import as_text, images_of
from sem_tools.tools.review import review
from sem_tools.tools.search import optimize
from sem_tools.tools.studies import (
    define_problem,
    edit_trial,
    export,
    get_verdict,
    improve,
    show_study,
    submit_programs,
)
from sem_tools.tools.tables import load_table, profile_table
from sem_tools.tools.tool import (
    EXPECTED_ERRORS,
    REPLY_CHARACTERS,
    Call,
    Tool,
    compact_schema,
    described,
    tool,
)


def all_tools() -> list[Tool]:
    """With a tool for each operator that is defined by now."""
    return [
        load_table,
        define_problem,
        profile_table,
        query,
        explore,
        *operator_tools(),
        submit_programs,
        edit_trial,
        show_study,
        review,
        optimize,
        improve,
        get_verdict,
        apply,
        export,
    ]


__all__ = [
    "EXPECTED_ERRORS",
    "REPLY_CHARACTERS",
    "Call",
    "Tool",
    "all_tools",
    "as_text",
    "compact_schema",
    "described",
    "images_of",
    "operator_tools",
    "tool",
]
