"""What a transformer must know of its input. It is shipped with every export."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from sem_tools.blocks.arithmetic import on_one_scale
from sem_tools.programs.runtime import FitContext
from sem_tools.programs.schema import InputSchema
from sem_tools.tables.parts import first_known


@dataclass(frozen=True)
class InputSpec:
    """How the study treated its table."""

    inputs: Sequence[str] = ()
    ignored: Sequence[str] = ()  # The target, weights and columns unknown at prediction time.
    hidden: Sequence[str] = ()  # Programs may read these, but the model does not get them.
    side_tables: Sequence[str] = ()
    date_formats: Mapping[str, str] = field(default_factory=dict)  # Text that became dates.
    classes: Sequence[Any] = ()  # Of two classes, the second is the positive one.
    group: str | None = None
    time: str | None = None
    horizon: float | None = None  # How long after its time a label is known, in days for dates.
    seed: int = 0
    kept: Sequence[str] = ()  # Input columns that stay although a program drops them.
    schema: InputSchema = field(default_factory=InputSchema)
    side_schemas: Mapping[str, InputSchema] = field(default_factory=dict)
    history: Mapping[str, Any] = field(default_factory=dict)  # By table, its History.
    # By table: its link, the parent with its key, and the columns that it takes from there.
    inherits: Mapping[str, Any] = field(default_factory=dict)

    def training(self, df: pd.DataFrame, y: Any) -> FitContext:
        """What programs get to learn from. Two classes become 0 and 1."""
        labels = None if y is None else pd.Series(np.asarray(y).ravel()).infer_objects()
        if labels is not None and (len(labels) != len(df) or labels.hasnans):
            raise ValueError("y must have one label for each row of X, and none missing.")
        if labels is not None and self.classes:
            labels = self._as_in_study(labels)
        groups, times = (
            pd.factorize(df[name], sort=True)[0] if name else None
            for name in (self.group, self.time)
        )
        known = None
        if self.horizon:
            moments, unit = on_one_scale(df[self.time])
            known = first_known(moments, self.horizon * unit)
        return FitContext(labels, groups, times, self.seed, known)

    def _as_in_study(self, labels: pd.Series) -> pd.Series:
        known, distinct = list(self.classes), set(labels.unique())
        if not distinct <= set(known):
            if {str(label) for label in distinct} <= set(known):
                labels = labels.astype("str")
            elif distinct <= set(range(len(known))):  # Some tools number the classes first.
                labels = labels.astype(int).map(dict(enumerate(sorted(known))))
            elif len(known) == 2:
                raise ValueError(f"y must hold the classes {known}.")
        return (labels == known[1]).astype(int) if len(known) == 2 else labels
