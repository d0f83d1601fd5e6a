"""What a study has written down. Finished records never change."""

import json
from collections.abc import Callable
from typing import Any

from pydantic import BaseModel

from sem_tools.operators import OPERATORS, Operator
from sem_tools.store import Store
from sem_tools.study.trial import Trial


class Usage(BaseModel):
    model_calls: int = 0
    input_tokens: int = 0
    output_tokens: int = 0


class Records:
    def __init__(self, store: Store, study: str) -> None:
        self._store, self._study = store, study

    def operators(self) -> dict[str, Operator]:
        """By name, in the order in which they apply."""
        query = "SELECT record FROM operators WHERE study = ? ORDER BY rowid"
        stored = map(json.loads, self._store.column(query, self._study))
        return {s["name"]: OPERATORS[s["tool"]].model_validate(s["arguments"]) for s in stored}

    def add_operator(self, operator: Operator) -> str:
        """Return the operator's name, appending it unless the study has it already."""
        with self._store.transaction() as db:
            alike = {n: o for n, o in self.operators().items() if o.tool == operator.tool}
            for name, known in alike.items():
                if known == operator:
                    return name
            name = f"{operator.tool}_{len(alike) + 1}" if alike else operator.tool
            record = {"name": name, "tool": operator.tool, "arguments": operator.model_dump()}
            db.execute(
                "INSERT INTO operators VALUES (?, ?, ?)", [self._study, name, json.dumps(record)]
            )
        return name

    def trials(self) -> list[Trial]:
        query = "SELECT record FROM trials WHERE study = ? ORDER BY id"
        return [Trial.model_validate_json(text) for text in self._store.column(query, self._study)]

    def add_trial(self, trial: Trial) -> Trial:
        with self._store.transaction() as db:
            query = "SELECT count(*) FROM trials WHERE study = ?"
            (count,) = db.execute(query, [self._study]).fetchone()
            if trial.parent is None and count:  # Another process scored the baseline first.
                return self.trials()[0]
            trial = trial.model_copy(update={"id": count})
            db.execute(
                "INSERT INTO trials VALUES (?, ?, ?)", [self._study, count, trial.model_dump_json()]
            )
        return trial

    def fact(self, name: str, compute: Callable[[], Any]) -> Any:
        """A JSON value that is computed once for the study."""
        query = "SELECT record FROM facts WHERE study = ? AND name = ?"
        if (stored := self._store.first(query, self._study, name)) is None:
            stored = json.dumps(compute())
            self._store.write(
                "INSERT OR IGNORE INTO facts VALUES (?, ?, ?)", self._study, name, stored
            )
        return json.loads(stored)

    def reply(self, key: str) -> str | None:
        query = "SELECT reply FROM exchanges WHERE study = ? AND key = ? AND reply IS NOT NULL"
        return self._store.first(query, self._study, key)

    def add_exchange(self, key: str, prompt: str, reply: str | None, usage: Usage) -> None:
        """Log what was sent to a model. A reply of None was unusable, and is never replayed."""
        values = (self._study, key, prompt, reply, usage.model_dump_json())
        self._store.write("INSERT INTO exchanges VALUES (?, ?, ?, ?, ?)", *values)

    def prompts(self) -> list[str]:
        return self._store.column("SELECT prompt FROM exchanges WHERE study = ?", self._study)

    def usage(self) -> Usage:
        stored = self._store.column("SELECT usage FROM exchanges WHERE study = ?", self._study)
        calls = [json.loads(text) for text in stored]
        return Usage(**{name: sum(call[name] for call in calls) for name in Usage.model_fields})
