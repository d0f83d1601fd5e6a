"""Turns a failure in the sandbox into advice for the program's author."""

import builtins
import re

import pandas as pd

from sem_sandbox import CodeError, LimitExceeded, OutOfMemory, SandboxError, SandboxTimeout
from sem_tools.errors import DATA_NOTICE, ProgramError
from sem_tools.programs.program import Program
from sem_tools.tables.profile import quoted

MAX_ERROR_CHARACTERS = 700
MAX_PRINTED_CHARACTERS = 400
HINTS = {
    "KeyError": "Check the name against the brief; df never holds the target or excluded columns.",
    "NameError": "Import what you use: nothing is predefined.",
}
STACK_DUMP = "Timeout ("  # How faulthandler begins.
STAGES = {
    "prepare": "the one pass of prepare over all rows",
    "fit": "one fold's run, which calls fit and transform seven times if fit takes y",
    "transform": "the check of single rows and halves, which calls transform up to 24 times",
    "explore": "your code",
}
CONTRACT_HINT = (
    "It arose after the program returned: give back a DataFrame with df's index and just the "
    "columns that the brief asks for, and keep the state picklable."
)


def explained(error: SandboxError, program: Program, show_printed: bool, job: str) -> ProgramError:
    """What the program raised or printed is quoted, since either can repeat a cell's text."""
    output, _, stack = error.printed.partition(STACK_DUMP)
    tail = output.strip()[-MAX_PRINTED_CHARACTERS:] if show_printed else ""
    printed = f"It printed: {quoted(tail, MAX_PRINTED_CHARACTERS)}" if tail else ""
    if not isinstance(error, CodeError):
        ending = f"it ended with {type(error).__name__}"
        if isinstance(error, SandboxTimeout | OutOfMemory | LimitExceeded):
            numbers, stage = _running(stack, program, job)
            told = _lines(f"{error} That was in {stage}.", *_quoted_lines(program, numbers))
            shown = _lines(told, printed and DATA_NOTICE, printed)
            return ProgramError(shown, ending, told).at(lines=numbers)
        return ProgramError(
            _lines(DATA_NOTICE, quoted(error, MAX_ERROR_CHARACTERS), printed), ending
        )
    numbers = [n for module, n in error.frames if module == "program"]
    where = _quoted_lines(program, numbers)
    kind, hint = error.exception_type, HINTS.get(error.exception_type, "")
    cause = re.search(rf"^[\w.]*{re.escape(kind)}\b.*", str(error), re.M | re.S)
    raised = quoted(cause[0] if cause else error, MAX_ERROR_CHARACTERS)
    # A program can name an exception class after a cell.
    known = kind if hasattr(builtins, kind) or hasattr(pd.errors, kind) else "an error"
    withheld = f"It raised {known}; schema-only mode withholds the text."
    return ProgramError(
        _lines(*where, f"It raised, as data: {raised}", hint, printed, DATA_NOTICE),
        "it raised an error" + "".join(f" at line {n}" for n in numbers[-1:]),
        _lines(*where, withheld, hint if numbers else CONTRACT_HINT),
    ).at(lines=numbers)


def _running(stack: str, program: Program, job: str) -> tuple[list[int], str]:
    """The program's lines that were running as time ran out, outermost first, and the stage."""
    frames = re.findall(r'"<module program>", line (\d{1,6}) in (\S+)', stack)[::-1]
    function = frames[0][1] if frames and frames[0][1] in program.functions() else None
    stage = STAGES.get(job, job)
    return [int(line) for line, _ in frames], f"{function}, during {stage}" if function else stage


def _quoted_lines(program: Program, numbers: list[int]) -> list[str]:
    lines = program.source.splitlines()
    return [f"Line {n}: {lines[n - 1].strip()[:160]}" for n in numbers[-2:] if 0 < n <= len(lines)]


def _lines(*lines: str) -> str:
    return "\n".join(filter(None, lines))
