"""Columns whose cells are the paths of image or audio files."""

import re
from pathlib import Path

import pandas as pd

IMAGES = ("png", "jpg", "jpeg", "gif", "webp", "bmp", "tif", "tiff")
AUDIO = ("wav", "flac", "ogg", "mp3")
PATH = re.compile(rf"(?i)(?!\w+://).*\.({'|'.join(IMAGES + AUDIO)})")


def media_columns(frame: pd.DataFrame) -> list[str]:
    texts = [name for name, dtype in frame.dtypes.items() if isinstance(dtype, pd.StringDtype)]
    return [name for name in texts if holds_media(frame[name])]


def holds_media(cells: pd.Series) -> bool:
    if len(cells) and isinstance(first := cells.array[0], str) and not PATH.fullmatch(first):
        return False  # Most columns end here, which counts in a wide table.
    firsts = cells.head(1000).dropna().head(20)
    return len(firsts) > 0 and all(map(PATH.fullmatch, firsts))


def media_files(frame: pd.DataFrame) -> list[str]:
    """The files that the frame names, and that exist."""
    named = (path for name in media_columns(frame) for path in frame[name].dropna().unique())
    return [path for path in named if Path(path).is_file()]


def anchor_media(frame: pd.DataFrame, folder: Path) -> list[str]:
    """Make paths that lie beside the table's file absolute, in `frame`, and name their columns."""
    found = [n for n in media_columns(frame) if (folder / frame[n].dropna().iloc[0]).is_file()]
    for name in found:
        frame[name] = frame[name].map(lambda path: str(folder / path), na_action="ignore")
    return found
