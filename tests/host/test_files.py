import os
import stat

import pytest

from regrade.host.files import private_folder, write_whole


@pytest.fixture(autouse=True)
def usual_umask():
    before = os.umask(0o022)
    yield
    os.umask(before)


def mode(path):
    return stat.S_IMODE(path.stat().st_mode)


@pytest.mark.parametrize(("options", "expected"), [({}, 0o600), ({"private": False}, 0o644)])
def test_a_draft_has_the_mode_of_its_file(tmp_path, options, expected):
    folder = private_folder(tmp_path / "new")
    with write_whole(folder / "marks", **options) as stream:
        stream.write(b"10")
        assert [mode(draft) for draft in folder.iterdir()] == [expected]
    assert (mode(folder), mode(folder / "marks")) == (0o700, expected)


def test_an_interrupted_write_leaves_only_the_old_file(tmp_path):
    path = private_folder(tmp_path / "new") / "marks"
    path.write_bytes(b"old")

    def write():
        with write_whole(path) as stream:
            stream.write(b"new")
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        write()
    assert [file.read_bytes() for file in path.parent.iterdir()] == [b"old"]
