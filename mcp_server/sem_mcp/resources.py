"""Code, diffs and reports as resources. Reading one runs no program, and opens or judges no row."""

import difflib
import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from mcp import types

from sem_tools.errors import DATA_NOTICE, InputError
from sem_tools.sent import log_told
from sem_tools.tools.replies import as_text
from sem_tools.workspace import Workspace

if TYPE_CHECKING:
    from sem_tools.trials.trial import Trial

TRIAL = "sem-tools://studies/{study}/trials/{trial}"
PAGE_RESOURCES = 100
SUMMARY_CHARACTERS = 6000
CELL_CHARACTERS = 30_000


@dataclass(frozen=True)
class Kind:
    name: str
    template: str
    mime_type: str
    description: str
    render: Callable[..., str]

    def ids(self, uri: str) -> dict[str, str] | None:
        found = re.fullmatch(re.sub(r"\{(\w+)\}", r"(?P<\1>\\w{1,40})", self.template), uri)
        return found.groupdict() if found else None


def _trial(workspace: Workspace, study: str, id: str) -> "Trial":
    # From the records, since a study that is asked for its trials first scores its baseline.
    for trial in workspace.study(study).records.trials():
        if str(trial.id) == id:
            return trial
    raise InputError(f"Study {study} has no trial {id}; show_study lists its trials.")


def _code(workspace: Workspace, study: str, trial: str) -> str:
    programs = _trial(workspace, study, trial).programs
    return "\n\n".join(f"# ---- {name} ----\n{p.source.strip()}\n" for name, p in programs.items())


def _diff(workspace: Workspace, study: str, trial: str) -> str:
    ids = (str(_trial(workspace, study, trial).parent or 0), trial)
    old, new = (_code(workspace, study, id).splitlines(keepends=True) for id in ids)
    return "".join(difflib.unified_diff(old, new, f"trial {ids[0]}", f"trial {trial}"))


def _report(workspace: Workspace, study: str, trial: str) -> str:
    from sem_tools.export.report import render_report
    from sem_tools.export.result import Result
    from sem_tools.trials.verdict import stored_verdict

    opened, chosen = workspace.study(study), _trial(workspace, study, trial)
    if not (verdict := stored_verdict(opened, chosen)):
        raise InputError(f"Trial {trial} has no report until you call get_verdict for it.")
    return render_report(Result(opened, chosen, verdict))


def _changes(workspace: Workspace, table: str) -> str:
    from sem_tools.tables.changes import changed_cells
    from sem_tools.tables.profile import within

    made = workspace.table(table)
    shown, disclosure = workspace.tables.seals(made).opened(), workspace.disclosure
    before, after = workspace.table(made.record.root).frame[shown], made.frame[shown]
    lines = [DATA_NOTICE, *disclosure.changes(before, after, SUMMARY_CHARACTERS)]
    if len(changes := disclosure.values(changed_cells(before, after), before[:0])):
        cells = (
            as_text([row + 1, *(text if isinstance(text, str) else None for text in texts)])
            for row, *texts in changes.itertuples(index=False)
        )
        listed = within(cells, CELL_CHARACTERS)
        heading = f"{len(listed):,} of {len(changes):,} changes in unsealed rows, as [row, column, before, after]:"
        lines += [heading, *listed]
    return "\n".join(lines)


CODE = Kind("code", f"{TRIAL}/code", "text/x-python", "A trial's programs", _code)
DIFF = Kind("diff", f"{TRIAL}/diff", "text/x-diff", "Its code against its parent's", _diff)
REPORT = Kind("report", f"{TRIAL}/report", "text/html", "A judged trial's report", _report)
CHANGES = Kind(
    "changes",
    "sem-tools://tables/{table}/changes",
    "text/plain",
    "How a table differs from the one that was loaded, in unsealed rows",
    _changes,
)
KINDS = (CODE, DIFF, REPORT, CHANGES)


class Resources:
    """The list holds what replies have linked to, latest first; the templates reach the rest."""

    def __init__(self, workspace: Workspace) -> None:
        self._workspace, self._owner = workspace, workspace.disclosure.id("r", " resources 1")

    def templates(self) -> list[types.ResourceTemplate]:
        return [
            types.ResourceTemplate(
                name=k.name,
                uri_template=k.template,
                mime_type=k.mime_type,
                description=k.description,
            )
            for k in KINDS
        ]

    def link(self, arguments: Mapping[str, Any], reply: Mapping[str, Any]) -> list[str]:
        """The URIs that concern a reply, which are listed from now on."""
        found = _concerning({**arguments, **reply}, reply)
        uris = [uri for uri in found if any(kind.ids(uri) for kind in KINDS)]
        for uri in uris:
            self._workspace.storage.put_fact(self._owner, uri, "null")
        return uris

    def page(self, cursor: str | None) -> types.ListResourcesResult:
        if not re.fullmatch(r"[0-9]{0,9}", cursor or ""):
            raise InputError("This cursor did not come from this server; list from the start.")
        start = int(cursor or 0)
        uris = list(reversed(self._workspace.storage.facts(self._owner)))[start:]
        return types.ListResourcesResult(
            resources=[types.Resource(**described(uri)) for uri in uris[:PAGE_RESOURCES]],
            next_cursor=str(start + PAGE_RESOURCES) if len(uris) > PAGE_RESOURCES else None,
        )

    def read(self, uri: str) -> types.TextResourceContents:
        kind, ids = _parsed(uri)
        with self._workspace.disclosure.errors():
            text = kind.render(self._workspace, **ids)
        log_told(self._workspace.storage, uri, text, ids.get("study"))
        return types.TextResourceContents(uri=uri, mime_type=kind.mime_type, text=text)


def described(uri: str) -> dict[str, Any]:
    kind, ids = _parsed(uri)
    name = f"{kind.name} of {', '.join(f'{noun} {id}' for noun, id in ids.items())}"
    return {"uri": uri, "name": name, "mime_type": kind.mime_type}


def _parsed(uri: str) -> tuple[Kind, dict[str, str]]:
    for kind in KINDS:
        if ids := kind.ids(uri):
            return kind, ids
    raise InputError(f"There is no such resource; use {', '.join(k.template for k in KINDS)}.")


def _concerning(known: Mapping[str, Any], reply: Mapping[str, Any]) -> Iterator[str]:
    study, trial = known.get("study"), known.get("trial")
    if "best_trial" in reply:  # Of edit_trial, the trial that was made, not the one that was given.
        trial = reply["trials"][0]["trial"] if trial and "trials" in reply else reply["best_trial"]
    if study and trial:  # Trial 0 is the baseline, which has no code.
        yield from (kind.template.format(study=study, trial=trial) for kind in (CODE, DIFF))
    elif study and "operator" in reply:
        yield from (
            CODE.template.format(study=study, trial=t["trial"]) for t in reply.get("trials", [])
        )
    if study and "trial" in reply and ("interval" in reply or len(reply.get("files", ())) > 1):
        yield REPORT.template.format(study=study, trial=reply["trial"])
    if study and "table" in reply and "lines" in reply:
        yield CHANGES.template.format(table=reply["table"])
