"""The built-in author. It reads the rows and no text, and each operator says what it writes."""

from sem_tools.errors import AuthorError
from sem_tools.programs.program import Program
from sem_tools.trials.brief import Brief
from sem_tools.trials.trial import BUILT_IN


class BuiltinAuthor:
    name = BUILT_IN
    reads_text = False

    def write(self, brief: Brief) -> Program | str:
        operator, search = brief.job, brief.study.search(brief.progress, brief.before)
        if operator.instruction:
            raise AuthorError(
                "The built-in author cannot read an instruction; leave it out, or use a model."
            )
        if not (program := search and operator.default_program(brief.inputs, search)):
            raise AuthorError(
                f"The built-in author cannot serve this {operator.tool}; write a program."
            )
        return program
