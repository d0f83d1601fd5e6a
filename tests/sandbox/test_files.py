import os

import pytest

from sem_sandbox import NotAllowed, Sandbox

PEEK = """
def peek(paths, mode):
    found = []
    for path in paths:
        try:
            found.append(open(path, mode).read())
        except OSError:
            found.append(None)
    return found
"""


@pytest.fixture
def folder(tmp_path):
    folder = tmp_path / "allowed"
    for name in ("a/one", "a/sibling", "b/two", "c/three", "../allowed-not/secret"):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(name)
    (folder / "a/one").chmod(0o600)
    (folder / "inward").symlink_to(folder / "b/two")
    (folder / "outward").symlink_to(tmp_path / "allowed-not/secret")
    os.mkfifo(folder / "pipe")
    return folder


def test_only_named_files_can_be_read(backend, folder, monkeypatch):
    monkeypatch.chdir(folder / "b")
    named = [str(folder / "a/one"), str(folder / "inward"), "../c/three"]
    with Sandbox(backend, workers=1, allowed_folders=[folder]) as box:

        def peek(paths, mode="r", files=named):
            return box.run(PEEK, "peek", paths, mode, files=files).value

        assert peek(named) == ["a/one", "b/two", "c/three"]
        assert peek([str(folder / "a/sibling"), str(folder / "outward")]) == [None, None]
        assert peek([named[0], str(folder / "a/new")], "a+") == [None, None]
        assert peek(named, files=()) == [None] * 3
        (folder / "a/one").write_text("changed")
        assert peek(named[:1]) == ["changed"]


@pytest.mark.parametrize("name", ["outward", "../allowed-not/secret", "a", "pipe", "absent", "\0"])
def test_other_paths_are_refused(folder, name):
    with pytest.raises(NotAllowed):
        Sandbox(allowed_folders=str(folder)).run(PEEK, "peek", files=[f"{folder}/{name}"])


def test_no_folder_is_allowed_by_default(folder):
    with pytest.raises(NotAllowed, match="allowed folder"):
        Sandbox().run(PEEK, "peek", files=[folder / "a/one"])
