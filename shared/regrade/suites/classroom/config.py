"""config.toml: where it is, and what it says."""

import json
import logging
import os
from pathlib import Path
from typing import Annotated, Literal

import msgspec
from msgspec import Meta, Struct

from regrade.engine.settings import about
from regrade.errors import UsageError
from regrade.inputs.paths import absolute
from regrade.suites.classroom.document import Document, Entry, Table

FILE_NAME = "config.toml"

Switch = Annotated[bool, about("on or off", expects="true or false")]
Words = Annotated[list[str], about("a list", expects='a list, such as ["a", "b"]')]
Megabytes = Annotated[
    int, Meta(ge=16, le=1_000_000), about("a size", expects="megabytes, from 16 to 1000000")
]

log = logging.getLogger("regrade")


class CanvasSection(Struct):
    host_name: str = ""
    access_token: str = ""
    course_name: str = ""


class MapperSection(Struct):
    map_path: str = ""
    github_col_name: str = "GitHub"
    login_col_name: str = "SIS Login ID"


class ConfigSection(Struct):
    students: Words = []


class GitSection(Struct):
    org: str = ""
    credentials: Annotated[Literal["ssh", "https"], about("how", expects="ssh or https")] = "ssh"


class GithubSection(Struct):
    host_name: str = "api.github.com"
    access_token: str = ""


class TestsSection(Struct):
    tests_path: str = "~/tests"
    digital_path: str = "~/Digital/Digital.jar"


class SandboxSection(Struct):
    mounts: Words = []
    env: Words = []
    network: Switch = False
    memory_mb: Megabytes = 4096
    disk_mb: Megabytes = 1024
    fetch: Switch = True


SECTIONS: dict[str, type[Struct]] = {
    "Canvas": CanvasSection,
    "CanvasMapper": MapperSection,
    "Config": ConfigSection,
    "Git": GitSection,
    "Github": GithubSection,
    "Sandbox": SandboxSection,
    "Test": TestsSection,
}
_KEYS = list(dict.fromkeys(key for kind in SECTIONS.values() for key in kind.__struct_fields__))


class Config(Struct):
    path: Path
    canvas: CanvasSection
    canvasmapper: MapperSection
    config: ConfigSection
    git: GitSection
    github: GithubSection
    sandbox: SandboxSection
    test: TestsSection

    def required(self, section: str, key: str) -> str:
        value: str = getattr(getattr(self, section.lower()), key).strip()
        if not value:
            raise UsageError(f"{self.path}: set {key} under [{section}]")
        return value


def usual_folder() -> Path:
    return Path.home() / ".config" / "grade"


def find_config(warns: bool = True) -> Config:
    """Read the nearest config.toml, creating the usual one if there is none."""
    path = _locate()
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        path.touch(mode=0o600)
        path.write_text(_commented_defaults())
        log.warning("Created config file: %s", path)
    return read_config(path, warns)


def read_config(path: Path, warns: bool = True) -> Config:
    document = Document(path, warns)
    tables: dict[str, Table] = {section: {} for section in SECTIONS}
    for _, entry in document.entries(document.root):
        if not isinstance(entry.value, dict):
            _place(document, tables, None, entry)
        elif section := document.name(entry, SECTIONS):
            for _, inner in document.entries(entry):
                _place(document, tables, section, inner)
        else:
            document.warn(entry, f"ignored; the sections are {', '.join(SECTIONS)}")
    sections = [document.convert(tables[s], kind, document.root) for s, kind in SECTIONS.items()]
    return Config(path, *sections)  # type: ignore[arg-type]


def _place(document: Document, tables: dict[str, Table], section: str | None, entry: Entry) -> None:
    """Put an entry in the table of its section, even if it was typed under another."""
    key = document.name(entry, _KEYS)
    if key is None:
        if section:
            raise document.unknown(entry, SECTIONS[section].__struct_fields__)
        document.warn(entry, "ignored")
        return
    homes = [name for name, kind in SECTIONS.items() if key in kind.__struct_fields__]
    if section is None or section not in homes:
        if len(homes) > 1:
            raise document.error(entry, f"put it under [{homes[0]}] or [{homes[1]}]")
        document.warn(entry, f"read as part of [{homes[0]}]")
        section = homes[0]
    document.add(tables[section], key, entry)


def _locate() -> Path:
    if folder := os.environ.get("GRADE_CONFIG_DIR"):
        return absolute(folder) / FILE_NAME
    for parent in (Path.cwd(), *Path.cwd().parents):
        path = parent / FILE_NAME
        # Anyone can leave a file in a shared parent such as /tmp.
        if path.is_file() and (path.stat().st_uid == os.getuid() or not _shared(parent)):
            return path
        if parent == Path.home().resolve():
            break
    return usual_folder() / FILE_NAME


def _shared(folder: Path) -> bool:
    return bool(folder.stat().st_mode & 0o002)


def _commented_defaults() -> str:
    return "\n".join(
        f"[{name}]\n"
        + "".join(f"# {k} = {json.dumps(v)}\n" for k, v in msgspec.to_builtins(kind()).items())
        for name, kind in SECTIONS.items()
    )
