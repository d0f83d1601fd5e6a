"""How a search is steered, and when it stops."""

from typing import Literal, Self

from pydantic import BaseModel, ConfigDict, Field, model_validator


class SearchSettings(BaseModel):
    """The keywords of `optimize`. A search stops when its first budget runs out.

    Parameters
    ----------
    policy : {"mcts", "truncation", "greedy", "random"}
        How the next trial's parent is picked.
    evolve : {"one", "all"}
        Whether a step rewrites one operator's program, or each one's in turn.
    steps, seconds, tokens, dollars
        The budgets.
    prices : list of two floats, optional
        Dollars for a million tokens, in and out. A budget in `dollars` needs them.
    seconds_cost : float
        The score that you would give up for a second less of the programs' run time.

    Examples
    --------
    >>> SearchSettings(dollars=2, prices=[3, 15]).steps
    12
    """

    model_config = ConfigDict(extra="forbid", frozen=True)

    policy: Literal["mcts", "truncation", "greedy", "random"] = "mcts"
    evolve: Literal["one", "all"] = Field("one", description="Operators in a step")
    steps: int = Field(12, ge=1, le=1000)
    seconds: float | None = Field(None, gt=0)
    tokens: int | None = Field(None, gt=0)
    dollars: float | None = Field(None, gt=0)
    prices: list[float] | None = Field(
        None, min_length=2, max_length=2, description="Dollars a million tokens, in and out"
    )
    seconds_cost: float = Field(0, ge=0, description="Score given up for a second of run time")

    @model_validator(mode="after")
    def _money_needs_prices(self) -> Self:
        if self.dollars and not self.prices:
            raise ValueError("a budget in `dollars` needs `prices`")
        return self
