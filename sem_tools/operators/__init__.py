"""The operators, by the name that their tools carry."""

from sem_tools.operators.agg_features import AggFeatures
from sem_tools.operators.augment import Augment
from sem_tools.operators.base import OPERATORS, Inputs, Operator, check_added, check_only
from sem_tools.operators.choose import Choose
from sem_tools.operators.clean import Clean
from sem_tools.operators.extract_features import ExtractFeatures
from sem_tools.operators.fillna import FillNA
from sem_tools.operators.gen_features import GenFeatures
from sem_tools.operators.join import Join
from sem_tools.operators.refine import Refine
from sem_tools.operators.select import Select
from sem_tools.operators.step import Step

__all__ = [
    "OPERATORS",
    "AggFeatures",
    "Augment",
    "Choose",
    "Clean",
    "ExtractFeatures",
    "FillNA",
    "GenFeatures",
    "Inputs",
    "Join",
    "Operator",
    "Refine",
    "Select",
    "Step",
    "check_added",
    "check_only",
]
