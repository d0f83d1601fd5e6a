"""What a study has written down. Finished records never change."""

import json
import threading
from collections.abc import Callable, Iterable, Sequence
from itertools import count
from typing import Any

from pydantic import BaseModel

from sem_tools.operators import Operator
from sem_tools.operators.base import RETURNS_IN_ORDER
from sem_tools.operators.step import as_record, from_record
from sem_tools.sent import stamped
from sem_tools.storage import Storage
from sem_tools.trials.trial import Trial


class Usage(BaseModel):
    model_calls: int = 0
    input_tokens: int = 0
    output_tokens: int = 0

    def dollars(self, prices: Sequence[float] | None) -> float | None:
        """At the given prices for a million tokens in and out; cached input counts in full."""
        return (
            (prices[0] * self.input_tokens + prices[1] * self.output_tokens) / 1e6
            if prices
            else None
        )


class Records:
    def __init__(self, storage: Storage, study: str) -> None:
        self._storage, self._study = storage, study
        self._trials: list[Trial] = []
        self._lock = threading.Lock()

    def operators(self) -> dict[str, Operator]:
        """The study's jobs by name, in the order in which their steps apply."""
        stored = self._storage.operators(self._study)
        found = {name: from_record(json.loads(record)) for name, record in stored.items()}
        return dict(sorted(found.items(), key=lambda item: RETURNS_IN_ORDER.index(item[1].returns)))

    def put_operator(self, operator: Operator, name: str | None = None) -> str:
        """Keep it under `name`, under the name that it has already, or under a new one."""
        with self._storage.transaction():
            known = self.operators()
            name = name or next((n for n in known if known[n] == operator), None)
            if name is None:
                taken = {*known, *(step.name for trial in self.trials() for step in trial.steps)}
                names = (f"{operator.tool}_{n}" if n > 1 else operator.tool for n in count(1))
                name = next(n for n in names if n not in (taken if n != operator.tool else known))
            self._storage.put_operator(self._study, name, json.dumps(as_record(operator)))
            self.remember("latest operator", name)
        return name

    def remove_operator(self, name: str) -> None:
        self._storage.remove_operator(self._study, name)

    def trials(self) -> list[Trial]:
        with self._lock:
            stored = self._storage.trials(self._study, len(self._trials))
            self._trials += map(Trial.model_validate_json, stored)
            return list(self._trials)

    def add_trial(self, trial: Trial) -> Trial:
        """Number and store a trial, unless another process has just scored the same steps."""
        with self._storage.transaction():
            earlier = self.trials()
            for twin in reversed(earlier):
                is_as_good = (
                    twin.status not in ("failed", "pruned")
                    or twin.status == trial.status == "pruned"
                )
                if is_as_good and twin.key == trial.key:
                    return twin
            trial = trial.model_copy(update={"id": len(earlier)})
            self._storage.add_trial(self._study, trial.id, trial.model_dump_json())
        return trial

    def rejected(self) -> set[int]:
        return set(self.recall("rejected") or ())

    def set_rejected(self, ids: Iterable[int], is_rejected: bool) -> None:
        with self._storage.transaction():
            before = self.rejected()
            if (after := before | set(ids) if is_rejected else before - set(ids)) != before:
                self.remember("rejected", sorted(after))

    def fact(self, name: str, compute: Callable[[], Any]) -> Any:
        """A JSON value that is computed once for the study."""
        if (stored := self._storage.fact(self._study, name)) is None:
            self._storage.add_fact(self._study, name, stored := json.dumps(compute()))
        return json.loads(stored)

    def recall(self, name: str) -> Any:
        """What `remember` was last given under this name, or None."""
        return json.loads(self._storage.fact(self._study, name) or "null")

    def recall_all(self, prefix: str) -> list[Any]:
        return list(map(json.loads, self._storage.facts(self._study, prefix).values()))

    def remember(self, name: str, value: Any) -> None:
        """Keep a JSON value that may change."""
        self._storage.put_fact(self._study, name, json.dumps(value))

    def reply(self, key: str) -> str | None:
        return self._storage.reply(self._study, key)

    def add_exchange(self, key: str, prompt: str, reply: str | None, usage: Usage) -> None:
        """Log what was sent to a model. A reply of None was unusable, and is never replayed."""
        self._storage.add_exchange(self._study, key, prompt, reply, stamped(**usage.model_dump()))

    def prompts(self) -> list[str]:
        return self._storage.prompts(self._study)

    def usage(self) -> Usage:
        stored = self._storage.usage(self._study)
        calls = [json.loads(text) for text in stored]
        return Usage(
            **{name: sum(call.get(name, 0) for call in calls) for name in Usage.model_fields}
        )
