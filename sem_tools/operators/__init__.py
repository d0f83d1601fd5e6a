"""The operators, by the name that their tools carry."""

from sem_tools.operators.base import Operator
from sem_tools.operators.gen_features import GenFeatures

OPERATORS: dict[str, type[Operator]] = {kind.tool: kind for kind in (GenFeatures,)}

__all__ = ["OPERATORS", "GenFeatures", "Operator"]
