"""Columns whose cells are the paths of image or audio files."""

from pathlib import Path

import pandas as pd

IMAGES = ("png", "jpg", "jpeg", "gif", "webp", "bmp", "tif", "tiff")
AUDIO = ("wav", "flac", "ogg", "mp3")


def media_columns(frame: pd.DataFrame) -> list[str]:
    pattern = rf"(?i)(?!\w+://).*\.({'|'.join(IMAGES + AUDIO)})"
    firsts = {name: frame[name].head(1000).dropna().head(20) for name in frame.select_dtypes("str")}
    return [
        name for name, cells in firsts.items() if len(cells) and cells.str.fullmatch(pattern).all()
    ]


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
