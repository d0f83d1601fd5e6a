from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Self

import pandas as pd
from pydantic import Field

from sem_tools.errors import InputError, ProgramError
from sem_tools.operators.base import Inputs, Operator, check_added, check_only
from sem_tools.operators.direct import Cells, DirectMode, Questions, is_of_type, parsed_as, records
from sem_tools.programs.program import Program
from sem_tools.tables.columns import listed
from sem_tools.tables.media import IMAGES, media_columns
from sem_tools.tables.profile import quoted

OutputType = Annotated[str, Field(pattern=r"^(text|number|integer|boolean|.+\|.+)$")]


class ExtractFeatures(Operator):
    """Read named, typed columns out of text, image or audio columns, by rules or pretrained models."""

    tool = "sem_extract_features"
    example = """\
from sem_tools.blocks import in_batches, pretrained
MODELS = ["distilbert/distilbert-base-uncased-finetuned-sst-2-english"]  # optional; Hugging Face ids
GPU = True  # optional: use one if there is one
FEATURES = {"negative": "What this column holds, and why."}

def prepare(df):  # the only place where models and media files can be read
    def infer(texts):
        found = pretrained("text-classification", MODELS[0])(texts, truncation=True, batch_size=32)
        return [f["score"] if f["label"] == "NEGATIVE" else 1 - f["score"] for f in found]
    return pd.DataFrame({"negative": in_batches(df["review"], infer)})

# To learn from the rows, add fit(df, y) and transform(df, state). Without a transform, the columns
# that FEATURES lists are taken from prepare."""
    blocks = (
        "pretrained(task, model), a transformers pipeline that loads once; in_batches(values, "
        "infer, size); read_image(path), a PIL image; read_audio(path, rate), a mono array; "
        "fit_word_weights(text, y) with "
        "word_score(text, fitted). torch, transformers, PIL and soundfile need the `models` extra"
    )

    columns: list[str] = Field(min_length=1, description="Columns of text, or of media file paths")
    outputs: dict[str, OutputType] = Field(
        {}, description="Name: text, number, integer, boolean or a|b|c. Empty: the author proposes"
    )
    k: int = Field(10, ge=1, le=200)

    def bound(self, inputs: Inputs) -> Self:
        if taken := [name for name in self.outputs if name in inputs.df]:
            raise InputError(f"The table already has {listed(taken)}; name the outputs otherwise.")
        return self.model_copy(update={"columns": inputs.columns(self.columns)})

    def task(self, inputs: Inputs) -> str:
        wanted = (
            f"exactly these typed columns: {self.outputs}"
            if self.outputs
            else f"up to {self.k} useful columns"
        )
        return f"From {listed(self.columns)}, extract {wanted}. Leave a cell missing if unsure."

    def generated_code(self, program: Program, inputs: Inputs) -> list[str]:
        only_prepares = {"prepare", "transform"} & set(program.functions()) == {"prepare"}
        return ["def transform(df):\n    return df[list(FEATURES)]" if only_prepares else ""]

    def check_output(self, df: pd.DataFrame, columns: pd.DataFrame, drop: Sequence[str]) -> None:
        if not self.outputs:
            check_added(df, columns, drop, self.k)
            return
        check_only(columns, drop, list(self.outputs))
        for name, kind in self.outputs.items():
            for value in columns[name].dropna().drop_duplicates():
                if not is_of_type(value, kind):
                    raise ProgramError(
                        f"Column {name!r} must hold {kind}, but has {quoted(value)} ({columns[name].dtype})."
                    )

    def placeholders(self, inputs: Inputs) -> list[str]:
        return list(self.outputs)

    def answer_directly(self, mode: DirectMode) -> pd.DataFrame:
        if not self.outputs:
            raise InputError("Direct mode needs `outputs`: each new column's name and type.")
        df = mode.inputs[self.columns]
        images = media_columns(df)
        for path in (path for name in images for path in df[name].dropna()):
            if Path(path).suffix[1:].lower() not in IMAGES or not mode.resolve(path).is_file():
                raise InputError(
                    "Direct mode reads text and existing image files; for audio, write a program."
                )

        def parse(cells: dict[str, str | None]) -> Cells:
            return {name: parsed_as(cells[name], kind) for name, kind in self.outputs.items()}

        task = f"Extract these typed values: {self.outputs}. {self.instruction}"
        answers = mode.ask(Questions(task, records(df), list(self.outputs), parse, images))
        found = pd.DataFrame([cells or {} for cells in answers], columns=list(self.outputs))
        return mode.frame.join(found.convert_dtypes())
