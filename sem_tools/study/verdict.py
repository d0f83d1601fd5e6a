"""`judge(study, trial)` gives the figures alone, and `Study.judge` a result that can be exported."""

from sem_tools.trials.verdict import Verdict, judge

__all__ = ["Verdict", "judge"]
