import errno

import pytest

from sem_tools import InputError
from sem_tools.tables.writing import write_whole


def full_disk(file):
    file.write(b"half")
    raise OSError(errno.ENOSPC, "No space left on device")


def test_files_appear_together_or_not_at_all(tmp_path):
    first, second = tmp_path / "a", tmp_path / "b"
    with pytest.raises(InputError, match="b cannot be written: No space"):
        write_whole({first: lambda file: file.write(b"1"), second: full_disk})
    assert not list(tmp_path.iterdir())
    write_whole({second: lambda file: file.write(b"mine")})
    with pytest.raises(InputError, match="b already exists"):
        write_whole({first: lambda file: file.write(b"1"), second: lambda file: file.write(b"2")})
    assert {path.name: path.read_bytes() for path in tmp_path.iterdir()} == {"b": b"mine"}
