"""Tested building blocks that programs may import. An export carries the ones that it uses."""

from sem_tools.blocks.arithmetic import days_between, number, ratio
from sem_tools.blocks.lookups import frequencies, group_statistic, look_up, target_means
from sem_tools.blocks.scorecard import add_up, band, fit_scorecard
from sem_tools.blocks.words import fit_word_weights, word_score

__all__ = [
    "add_up",
    "band",
    "days_between",
    "fit_scorecard",
    "fit_word_weights",
    "frequencies",
    "group_statistic",
    "look_up",
    "number",
    "ratio",
    "target_means",
    "word_score",
]
