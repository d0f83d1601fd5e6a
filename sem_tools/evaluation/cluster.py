"""Runs folds on a Ray cluster. Each worker process has its own sandbox and its own caches."""

import uuid
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

from sem_tools.caching import Memo
from sem_tools.errors import InputError, ProgramError, Stopped
from sem_tools.evaluation.evaluator import Evaluator, FoldResult
from sem_tools.evaluation.folds import FoldStep
from sem_tools.parallel import using_cores
from sem_tools.programs.runner import Runner

RETRIES = 5

_evaluators: Memo[Evaluator] = Memo(2)


@contextmanager
def on_cluster(local: Evaluator, address: str) -> Iterator[Evaluator]:
    """An evaluator like `local` that runs on the cluster at `address`, inside this block."""
    try:
        import ray
    except ImportError as error:
        raise InputError("A cluster needs the `ray` extra: pip install '.[ray]'.") from error
    connected = ray.is_initialized()
    try:
        ray.init(address, ignore_reinit_error=True, log_to_driver=False)
    except (ConnectionError, ValueError) as error:
        raise InputError(f"No Ray cluster answers at {address}: {error}") from error
    try:
        with using_cores(int(ray.cluster_resources().get("CPU", 1))):
            yield _ClusterEvaluator(local)
    finally:
        if not connected:
            ray.shutdown()


class _ClusterEvaluator(Evaluator):
    def __init__(self, local: Evaluator) -> None:
        import ray

        vars(self).update(vars(local))
        settings = local.transformer.runner.settings
        shared = ray.put((local.data, local.folds, settings, local._blocks, local._model))
        # In a list, so that a worker fetches the data only when it does not have it yet.
        self._job = (uuid.uuid4().hex, [shared])
        self._task = ray.remote(num_cpus=1, max_retries=RETRIES, scheduling_strategy="SPREAD")(
            _run_fold
        )

    def run(self, steps: Sequence[FoldStep], fold: int) -> FoldResult:
        import ray

        if not steps:
            return self.baseline(fold)
        pending = self._task.remote(*self._job, steps, fold)
        while not ray.wait([pending], timeout=0.2)[0]:
            if self.transformer.runner.cancel.is_set():
                ray.cancel(pending, force=True)
                raise Stopped
        outcome = ray.get(pending)
        if isinstance(outcome, ProgramError):
            raise outcome
        return outcome


def _run_fold(
    job: str, shared: list[Any], steps: Sequence[FoldStep], fold: int
) -> FoldResult | ProgramError:
    import ray

    def open_job() -> Evaluator:
        data, folds, settings, blocks, model = ray.get(shared[0])
        return Evaluator(data, folds, Runner(settings), blocks, model)

    try:
        with using_cores(1):
            result = _evaluators.get(job, open_job).run(steps, fold)
    except ProgramError as error:
        return error
    part = replace(result.part, train=result.part.train[:0], valid=result.part.valid[:0])
    return replace(result, part=part, model=None, encoded={})
