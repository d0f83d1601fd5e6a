"""Surge warnings as one tool."""

from typing import TYPE_CHECKING, Annotated

from pydantic import BaseModel, Field

from sem_graphs.surges.usage import Kind, Period
from sem_tools.errors import InputError
from sem_tools.tools import REPLY_CHARACTERS, Call, Tool, tool

if TYPE_CHECKING:
    from sem_graphs.surges.outlook import Outlook

SHOWN_WARNINGS = 10


class Warned(BaseModel):
    period: str
    warnings: list[str]
    verdict: str
    summary: str
    features: list[str] = []
    notes: list[str] = []
    folder: str
    study: str
    trial: int
    next: str


@tool()
def warn_of_surges(
    call: Call,
    log: Annotated[str, Field(description="File or table id")],
    entity: Annotated[
        str | None, Field(description="Required. Column: who, such as a service")
    ] = None,
    time: Annotated[
        str | None, Field(description="Required. Column: start or time, dates or seconds")
    ] = None,
    quantity: Annotated[
        str | None, Field(description="Column, such as GPUs; default: count rows")
    ] = None,
    end: Annotated[
        str | None, Field(description="Column: when released. Give it if there is one")
    ] = None,
    duration: Annotated[str | None, Field(description="Column: time held, in place of end")] = None,
    kind: Annotated[Kind | None, Field(description="Required without end or duration")] = None,
    also: Annotated[
        list[str] | None, Field(description="Other resource columns, such as CPU")
    ] = None,
    region: str | None = None,
    period: Annotated[Period | None, Field(description="Default: day")] = None,
    ratio: Annotated[
        float | None, Field(description="Surge over recent level; default 1.1")
    ] = None,
    until: Annotated[str | None, Field(description="Time up to which the log is complete")] = None,
    trial: int | None = None,
    previous: Annotated[
        str | None, Field(description="Earlier run's folder, to retrain; omit columns")
    ] = None,
    feedback: Annotated[str | None, Field(description="Its warnings.csv, filled in")] = None,
    out: Annotated[str | None, Field(description="New folder")] = None,
) -> Warned:
    """Who will need more GPUs, or anything else, next day, week or month? From a raw usage log:
    ranked surge warnings with probabilities and reasons, a backtest and a plot. Get the column names
    from load_table; no define_problem is needed. Events add up; readings are levels.
    """
    given = {name: value for name, value in locals().items() if value is not None}
    from sem_graphs.surges.forecasting import forecast_surges, retrain_surges
    from sem_graphs.surges.outlook import free_folder

    workspace = given.pop("call").workspace
    workspace.disclosure.refuse("A list of warnings")
    folder = free_folder(workspace.resolve(given.pop("out", None) or free_folder(None)))
    if previous and (fixed := set(given) - {"log", "previous", "feedback", "until", "trial"}):
        raise InputError(
            f"Retraining keeps the earlier settings; leave out {', '.join(sorted(fixed))}."
        )
    if feedback and not previous:
        raise InputError("Name the folder that the feedback is about in `previous`.")
    job = retrain_surges if previous else forecast_surges
    outlook = job(**given, workspace=workspace, progress=call.progress)
    return _reply(outlook, str(outlook.save(folder)))


def _reply(outlook: "Outlook", folder: str) -> Warned:
    from sem_graphs.surges.sentences import chance_sentence
    from sem_tools.tables import quoted, within

    lines = [
        f"{' in '.join(quoted(row[key]) for key in outlook.rows.log.keys)} "
        + chance_sentence(row, outlook.rows.log.usage)
        + (f". {row['why'].partition('; ')[0]}" if row["why"] and row["rank"] <= 5 else "")
        for row in outlook.top(SHOWN_WARNINGS).to_dict("records")
    ]
    return Warned(
        period=outlook.period,
        warnings=within(lines, REPLY_CHARACTERS * 2 // 5),
        verdict=outlook.backtest.verdict if outlook.backtest else "not_judged",
        summary=" ".join(within(outlook.sentences(), REPLY_CHARACTERS // 3)),
        features=within(outlook.trial.features, REPLY_CHARACTERS // 10),
        notes=within(outlook.notes, REPLY_CHARACTERS // 6),
        folder=folder,
        study=outlook.study.id,
        trial=outlook.trial.id,
        next="Report the warnings with the backtest as it stands. The folder has warnings.csv and "
        "warnings.html. To add features: sem_gen_features and submit_programs on this study, then "
        "repeat this call, with `trial` to pick one.",
    )


SURGE_TOOLS: list[Tool] = [warn_of_surges]
