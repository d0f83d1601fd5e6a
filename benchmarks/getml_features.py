"""getML's FastProp for databases.py, which runs it under the Python that has getML."""

import json
import sys
import time
from pathlib import Path

import getml
import pandas as pd

folder, name, days, out = Path(sys.argv[1]), sys.argv[2], json.loads(sys.argv[3]), Path(sys.argv[4])
about = json.loads((folder / "database.json").read_text())
task, roles = about["tasks"][name], getml.data.roles
rows = pd.read_parquet(folder / task["file"])
is_test = rows[task["time"]] >= task["test_from"]
tables = {
    table: (pd.read_parquet(folder / each["file"]), each)
    for table, each in about["tables"].items()
    if "time" in each and set(each.get("links", {})) & set(task["links"])
}
getml.engine.launch(launch_browser=False, home_directory=out, project_directory=out)
getml.engine.set_project("benchmark")
started = time.perf_counter()


def loaded(frame, label, keys, clock, **others):
    frame = frame.astype(dict.fromkeys(keys, str)).astype({clock: "datetime64[ns]"})
    return getml.data.DataFrame.from_pandas(
        frame, label, {roles.join_key: keys, roles.time_stamp: [clock], **others}
    )


keys = list(task["links"])
parts = {
    part: loaded(
        rows.loc[mask, [*keys, task["time"], task["target"]]],
        part,
        keys,
        task["time"],
        target=[task["target"]],
    )
    for part, mask in (("train", ~is_test), ("test", is_test))
}
schema = getml.data.StarSchema(**parts, alias="rows")
for table, (frame, each) in tables.items():
    shared = [key for key in keys if key in each["links"]]
    numbers = [
        c for c in frame.select_dtypes("number") if c not in (each.get("key"), *each["links"])
    ]
    # Its join takes events at the cut-off too.
    frame = frame[[*shared, each["time"], *numbers]].assign(
        **{each["time"]: frame[each["time"]] + pd.Timedelta(seconds=1)}
    )
    events = loaded(frame, table, shared, each["time"], numerical=numbers)
    for key in shared:
        for length in days:
            schema.join(
                events, on=key, time_stamps=(task["time"], each["time"]), memory=86_400 * length
            )
loss = "SquareLoss" if task["task"] == "regression" else "CrossEntropyLoss"
learner = getml.feature_learning.FastProp(num_features=200, loss_function=loss, num_threads=2)
pipeline = getml.pipeline.Pipeline(data_model=schema.data_model, feature_learners=[learner])
pipeline.fit(schema.train, check=False)
made = {part: pipeline.transform(getattr(schema, part)) for part in parts}
(out / "seconds").write_text(str(time.perf_counter() - started))
for part, values in made.items():
    pd.DataFrame(values).add_prefix("feature_").to_parquet(out / f"{part}.parquet")
getml.engine.shutdown()
