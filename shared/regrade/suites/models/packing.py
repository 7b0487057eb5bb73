"""Decompresses and unpacks data. Nothing is written outside its folder, or without a limit."""

import gzip
import stat
import tarfile
import zipfile
from abc import ABC, abstractmethod
from pathlib import Path, PureWindowsPath
from typing import IO

MAX_UNPACKED_BYTES = 4_000_000_000
MAX_MEMBERS = 100_000
_CHUNK_BYTES = 1 << 20


class DataDecompressor(ABC):
    @abstractmethod
    def decompress(self, compressed: Path, destination: Path) -> None:
        """Write the file `destination`."""


class DataUnpacker(ABC):
    @abstractmethod
    def unpack(self, packed: Path, destination: Path) -> None:
        """Fill the empty folder `destination`."""


class GzipDecompressor(DataDecompressor):
    def decompress(self, compressed: Path, destination: Path) -> None:
        with gzip.open(compressed) as stream:
            _Writer(destination.parent).write(destination.name, stream)


class TarPacker(DataUnpacker):
    """Also reads tar files compressed with gzip, bzip2 or xz."""

    def unpack(self, packed: Path, destination: Path) -> None:
        writer = _Writer(destination)
        with tarfile.open(packed) as archive:
            for member in archive:
                writer.admit(member.name, member.size, member.isfile() or member.isdir())
                stream = archive.extractfile(member)
                if stream:
                    writer.write(member.name, stream)


class ZipPacker(DataUnpacker):
    def unpack(self, packed: Path, destination: Path) -> None:
        writer = _Writer(destination)
        with zipfile.ZipFile(packed) as archive:
            for member in archive.infolist():
                is_link = stat.S_ISLNK(member.external_attr >> 16)
                writer.admit(member.filename, member.file_size, not is_link)
                if not member.is_dir():
                    with archive.open(member) as stream:
                        writer.write(member.filename, stream)


class _Writer:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._members = self._bytes = 0

    def admit(self, name: str, size: int, ordinary: bool) -> None:
        self._members += 1
        if self._members > MAX_MEMBERS:
            raise ValueError(f"it holds more than {MAX_MEMBERS:,} files")
        # Windows paths take both separators, so one check serves every system.
        path = PureWindowsPath(name)
        if path.anchor or ".." in path.parts:
            raise ValueError(f"{name!r} would land outside the folder")
        if not ordinary:
            raise ValueError(f"{name!r} is a link or a device, not a file")
        self._check_room(size)

    def write(self, name: str, stream: IO[bytes] | gzip.GzipFile) -> None:
        path = self._folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("wb") as file:
            while chunk := stream.read(_CHUNK_BYTES):
                self._check_room(len(chunk))
                self._bytes += file.write(chunk)

    def _check_room(self, size: int) -> None:
        if self._bytes + size > MAX_UNPACKED_BYTES:
            raise ValueError(f"it unpacks to more than {MAX_UNPACKED_BYTES:,} bytes")
