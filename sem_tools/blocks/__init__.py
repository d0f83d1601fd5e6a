"""Tested building blocks that programs may import. An export carries the ones that it uses."""

from sem_tools.blocks.arithmetic import days_between, number, ratio
from sem_tools.blocks.codes import (
    code_part,
    code_prefix,
    count_matches,
    count_tags,
    fit_tag_weights,
    has_tag,
    tag_score,
)
from sem_tools.blocks.crossed import effects, fit_effects
from sem_tools.blocks.dates import at_time, clock_minutes, date_from_parts, date_part, month_number
from sem_tools.blocks.embeddings import embed, fit_vector_weights, vector_score
from sem_tools.blocks.filling import fill, fit_filler
from sem_tools.blocks.inference import in_batches, pretrained, read_audio, read_image
from sem_tools.blocks.lookups import (
    above_group,
    frequencies,
    group_statistic,
    look_up,
    target_means,
)
from sem_tools.blocks.matching import attach_matches, similar_pairs
from sem_tools.blocks.neighbours import comparables, fit_comparables, fit_nearest, nearest
from sem_tools.blocks.past import Past, known_labels, quotient
from sem_tools.blocks.queries import run_sql
from sem_tools.blocks.repairs import fit_repairs, repair
from sem_tools.blocks.scorecard import add_up, band, fit_risk_score, fit_scorecard
from sem_tools.blocks.side_tables import aggregate, as_of_window
from sem_tools.blocks.spelling import canonical, fingerprint, fit_canonical
from sem_tools.blocks.timelines import Through
from sem_tools.blocks.words import fit_word_weights, word_score

__all__ = [
    "Past",
    "Through",
    "above_group",
    "add_up",
    "aggregate",
    "as_of_window",
    "at_time",
    "attach_matches",
    "band",
    "canonical",
    "clock_minutes",
    "code_part",
    "code_prefix",
    "comparables",
    "count_matches",
    "count_tags",
    "date_from_parts",
    "date_part",
    "days_between",
    "effects",
    "embed",
    "fill",
    "fingerprint",
    "fit_canonical",
    "fit_comparables",
    "fit_effects",
    "fit_filler",
    "fit_nearest",
    "fit_repairs",
    "fit_risk_score",
    "fit_scorecard",
    "fit_tag_weights",
    "fit_vector_weights",
    "fit_word_weights",
    "frequencies",
    "group_statistic",
    "has_tag",
    "in_batches",
    "known_labels",
    "look_up",
    "month_number",
    "nearest",
    "number",
    "pretrained",
    "quotient",
    "ratio",
    "read_audio",
    "read_image",
    "repair",
    "run_sql",
    "similar_pairs",
    "tag_score",
    "target_means",
    "vector_score",
    "word_score",
]
