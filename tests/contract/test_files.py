import gc
import random

import pytest

from regrade.errors import StorageError


def put(files, name, content):
    with files.write(name) as stream:
        stream.write(content)


def get(files, name):
    with files.read(name) as stream:
        return stream.read()


@pytest.mark.parametrize("size", [0, 10, 8 << 20, 17_000_000])
def test_a_file_comes_back_whole_and_by_lines(files, size):
    content = random.Random(size).randbytes(size)
    put(files, "runs/r/a b.jsonl", b"replaced")
    put(files, "runs/r/a b.jsonl", content)
    assert get(files, "runs/r/a b.jsonl") == content
    with files.read("runs/r/a b.jsonl") as stream:
        assert b"".join(stream) == content


@pytest.mark.parametrize("size", [10, 9_000_000])
def test_a_write_that_fails_leaves_the_old_file(files, size):
    put(files, "report", b"old")
    with pytest.raises(ZeroDivisionError), files.write("report") as stream:
        stream.write(bytes(size))
        raise ZeroDivisionError
    del stream
    gc.collect()
    assert get(files, "report") == b"old"


def test_delete_takes_a_file_or_a_folder_and_not_its_namesakes(files):
    for name in ("runs/r/a", "runs/r/sub/b", "runs/r2/a", "single"):
        put(files, name, b"x")
    for prefix in ("runs/r", "single", "never there"):
        files.delete(prefix)
    assert get(files, "runs/r2/a") == b"x"
    for name in ("runs/r/a", "runs/r/sub/b", "single"):
        with pytest.raises(StorageError):
            get(files, name)


def test_a_name_cannot_lead_outside(files):
    with pytest.raises(StorageError, match="outside"):
        put(files, "runs/../../x", b"")


def test_a_link_ends_in_the_name(files):
    assert files.link("runs/r/report.html").endswith("/runs/r/report.html")
