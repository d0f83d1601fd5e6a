import gc
import threading
import time
import weakref
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from sem_sandbox import (
    Cancelled,
    CodeError,
    Limits,
    Needs,
    OutOfMemory,
    Sandbox,
    UnsupportedValue,
    declared_needs,
)


@pytest.fixture
def large():
    """Large enough to be kept between calls, and for its columns to come back by reference."""
    return pd.DataFrame({"a": np.arange(20_000.0), "b": np.arange(20_000), "text": "some text"})


def test_an_outcome_describes_the_call(box, run):
    outcome = run("print('out'); print('\\x1b[2Jerr', file=sys.stderr); return args[0] + 1", 1)
    assert (outcome.value, outcome.printed) == (2, "out\n[2Jerr\n")
    assert (outcome.backend, outcome.device) == (box.backend, "cpu")


def test_long_output_is_cut(run):
    assert run("print('x' * 500_000)").printed == "x" * 1000 + "\n[output cut]"


def test_a_change_in_place_is_never_served_stale(run, large):
    for step in range(3):
        assert run("return args[0]", large).value.equals(large)
        large["a"].array[-1 - step] = -1.0
        large.loc[step, "text"] = "same size"
        assert run("return args[0]", large).value.equals(large)
        large.columns = ["a", f"b{step}", "text"]


def test_programs_and_callers_can_modify_what_they_get(box, run, large):
    original, shared = large.copy(), box.share(large)
    for table in (large, shared, large, shared):
        changed = run("args[0].loc[9999, 'a'] += 0.5; return args[0]", table).value
        assert (changed["a"] - original["a"]).sum() == 0.5
        assert changed["b"].equals(original["b"])
        changed.loc[0, "b"] = -1
    assert large.equals(original)


def test_a_copy_is_not_mistaken_for_its_changed_original(run, large):
    body = """
        before = args[0].copy()
        args[0]["a"].array[9999] = -1
        after = args[0].copy()
        before.loc[9998, "b"] = -2
        return before, after, args[0]
    """
    before, *others = run(body, large).value
    assert (before["a"].min(), before["b"].min()) == (0, -2)
    assert [(frame["a"].min(), frame["b"].min()) for frame in others] == [(-1, 0)] * 2


def test_kept_results_stay_intact_and_do_not_starve_the_worker(run):
    kept = [run("return np.full(1_900_000, args[0])", number).value for number in range(45)]
    assert [(array.min(), array.max()) for array in kept] == [(n, n) for n in range(45)]


def test_a_shared_table_is_a_snapshot_with_views(box, run, large):
    large.index = large.index[::-1]
    shared, expected = box.share(large), large.iloc[[7, 5, 7]].reset_index(drop=True)
    large["a"] = 0.0
    got = run("return args[0]", {"in": [shared.take([5, 6, 7]).take([2, 0, -1]), shared.take([])]})
    pd.testing.assert_frame_equal(got.value["in"][0], expected)
    pd.testing.assert_frame_equal(got.value["in"][1], expected[:0])
    with pytest.raises(IndexError):
        shared.take([len(large)])
    with pytest.raises(TypeError):
        shared.take([True, False])


def test_tables_are_released_with_their_owners(box, run, large):
    frame, shared = large.copy(), box.share(large)
    run("pass", frame, shared)
    blobs = [weakref.ref(shared._blob), weakref.ref(box._snapshots.of(frame))]
    del frame, shared
    gc.collect()
    assert [blob() for blob in blobs] == [None, None]


def test_the_stream_carries_a_table_once(docker_client, large, monkeypatch):
    with Sandbox("docker", workers=1, stream_only=True).start() as box:
        (worker,) = box._pool._idle
        write, sent = worker._channel.write, []
        monkeypatch.setattr(worker._channel, "write", lambda b: (sent.append(len(b)), write(b)))
        shared = box.share(large)
        for rows in ([1], [2], [3]):
            assert box.call("def f(t): return t.b[0]", "f", shared.take(rows)) == rows[0]
        assert sum(size > 100_000 for size in sent) == 1
        del shared
        box.call("def f(): pass", "f")
        assert worker._sent == {}


def test_errors_show_only_the_authors_lines(box):
    harness = "def main(frame):\n    import program\n    return program.fit(frame)"
    code = "print('loading')\n\ndef fit(frame):\n    return frame['missing']"
    with pytest.raises(CodeError) as caught:
        box.run(harness, "main", pd.DataFrame({"a": [1]}), modules={"program": code})
    error = caught.value
    assert (error.exception_type, error.printed) == ("KeyError", "loading\n")
    assert error.frames == [("source", 3), ("program", 4)]
    assert str(error).endswith("line 4, in fit\n    return frame['missing']\nKeyError: 'missing'")
    assert "pandas" not in str(error)


def test_a_syntax_error_has_its_line(box):
    with pytest.raises(CodeError) as caught:
        box.call("x = 1\ndef f(:\n", "f")
    assert (caught.value.exception_type, caught.value.frames) == ("SyntaxError", [("source", 2)])


def test_a_missing_function_is_a_code_error(box):
    with pytest.raises(CodeError, match="no attribute 'f'"):
        box.call("", "f")


def test_modules_load_only_when_imported(run):
    assert run("return 1", modules={"program": "1 / 0"}).value == 1


def test_bad_arguments_are_refused_on_the_host(run):
    with pytest.raises(UnsupportedValue, match="type object"):
        run("pass", object())


def test_arguments_must_fit_the_memory_limit():
    with pytest.raises(OutOfMemory, match="arguments"):
        Sandbox(limits=Limits(memory_mb=1)).call("", "f", np.zeros(1 << 18))


def test_fitted_models_pass_between_calls(backend):
    code = """
import lightgbm, rapidfuzz
from sklearn.ensemble import HistGradientBoostingRegressor, RandomForestRegressor
class State:
    def __init__(self, x, y):
        kinds = RandomForestRegressor(5, n_jobs=-1), HistGradientBoostingRegressor(max_iter=30)
        self.models = [m.fit(x, y) for m in (*kinds, lightgbm.LGBMRegressor(verbose=-1, n_jobs=2))]
"""
    harness = """
import cloudpickle, sys
warm = "sklearn.ensemble" in sys.modules
def fit(x, y):
    import program
    return cloudpickle.dumps(program.State(x, y))
def predict(state, x):
    return warm, [model.predict(x) for model in cloudpickle.loads(state).models]
"""
    x = pd.DataFrame({"a": np.arange(400.0)})
    with Sandbox(backend, workers=1) as box:
        fitted = box.run(harness, "fit", x, x["a"], modules={"program": code})
        warm, predictions = box.run(
            harness, "predict", fitted.value, x, modules={"program": code}
        ).value
    assert warm
    assert fitted.printed == ""
    assert all(np.corrcoef(prediction, x["a"])[0, 1] > 0.99 for prediction in predictions)


def test_calls_draw_different_random_numbers(run):
    assert len({run("return np.random.rand()").value for _ in range(3)}) == 3


def test_cancelling_stops_the_work(run):
    cancel = threading.Event()
    run("pass")
    threading.Timer(0.2, cancel.set).start()
    with pytest.raises(Cancelled):
        run("while True: pass", cancel=cancel)
    with pytest.raises(Cancelled):
        run("pass", cancel=cancel)
    assert run("return 1").value == 1


def test_parallel_calls_overlap_and_closing_cancels_them(backend, program):
    span = program("start = time.time(); time.sleep(0.3); return args[0], start, time.time()")
    with Sandbox(backend, workers=2) as box, ThreadPoolExecutor(3) as threads:
        list(threads.map(lambda n: box.call(span, "f", n), range(3)))
        spans = list(threads.map(lambda n: box.call(span, "f", n), range(3)))
        assert [number for number, _, _ in spans] == [0, 1, 2]
        assert max(sum(a <= start < b for _, a, b in spans) for _, start, _ in spans) == 2
        running = threads.submit(box.call, program("time.sleep(99)"), "f")
        while not box._pool._busy:
            time.sleep(0.01)
        box.close()
        assert isinstance(running.exception(), Cancelled)


@pytest.mark.parametrize(
    ("source", "needs"),
    [
        ("", Needs()),
        ("def f(:", Needs()),
        ("MODELS = ['a/b', 'a/b', 'c']\nGPU = True", Needs(("a/b", "c"), "prefer")),
        ("GPU: str = 'require'", Needs((), "require")),
        ("def f():\n    GPU = True", Needs()),
    ],
)
def test_declared_needs(source, needs):
    assert declared_needs(source) == needs


@pytest.mark.parametrize("line", ["MODELS = [name()]", "MODELS = 'a/b'", "GPU = 'yes'"])
def test_declarations_must_be_literals(line):
    with pytest.raises(CodeError, match=r"Line 2: .* must be a literal"):
        declared_needs(f"\n{line}")


def test_time_zones_are_known_inside(run):
    noon = pd.Series(pd.to_datetime(["2026-07-01 12:00"], utc=True)).dt.tz_convert("Europe/Oslo")
    body = "return args[0].dt.hour[0], args[0].dt.tz_convert('Asia/Tokyo').dt.hour[0]"
    assert run(body, noon).value == (14, 21)


def test_duckdb_runs_inside(run):
    body = "import duckdb; return duckdb.connect().sql('SELECT 6 * 7').fetchall()[0][0]"
    assert run(body).value == 42


def test_large_tables_leave_no_mapping_behind(run):
    def mappings():
        gc.collect()
        return Path("/proc/self/maps").read_text().count("memfd:sem-sandbox")

    before = mappings()
    frame = pd.DataFrame({"a": np.arange(700_001), "b": 0.5})  # Several huge pages, and a part.
    result = run("return args[0].assign(b=args[0]['a'] * 2)", frame).value
    assert result.equals(frame.assign(b=frame["a"] * 2))
    del frame, result
    assert mappings() <= before
