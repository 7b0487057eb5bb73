"""Finds tests, SUTs and annotators by key: bundled, installed, or registered by a local file."""

import hashlib
import inspect
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from importlib import import_module, invalidate_caches, util
from pathlib import Path
from pkgutil import resolve_name
from types import ModuleType
from typing import Any, NamedTuple

from regrade.engine.settings import did_you_mean
from regrade.errors import RegradeError, UsageError
from regrade.inputs.paths import absolute

_EXAMPLES = "regrade.suites.models.examples"


@contextmanager
def users_code(what: str) -> Iterator[None]:
    """Names the cause, and the line that raised it, in place of a traceback."""
    try:
        yield
    except RegradeError:
        raise
    except (Exception, SystemExit) as error:
        if isinstance(error, ModuleNotFoundError) and error.name == "pydantic":
            raise UsageError(f"{what} needs the models extra: pip install '.[models]'") from None
        raise UsageError(f"{what}: {explain(error)}") from error


def explain(error: BaseException) -> str:
    import traceback

    frames = traceback.extract_tb(error.__traceback__)
    ours = (str(Path(__file__).parents[2]), sys.base_prefix + "/lib", sys.prefix + "/lib", "<")
    places = [f" ({f.filename} line {f.lineno})" for f in frames if not f.filename.startswith(ours)]
    return f"{type(error).__name__}: {error}{''.join(places[-1:])}"


class _Entry(NamedTuple):
    entry: Any
    args: tuple[Any, ...]
    kwargs: dict[str, Any]


class Registry:
    def __init__(self, noun: str, bundled: dict[str, str]) -> None:
        self.noun = noun
        self._bundled = bundled
        self._registered: dict[str, _Entry] = {}

    def register(self, entry: Any, key: str, /, *args: Any, **kwargs: Any) -> None:
        """A class is made with these arguments when it is used. A SUT may be a function."""
        if not key or ":" in key:
            raise UsageError(f"{self.noun}: a key is some text without a colon, not {key!r}")
        if key in self._registered or key in self._bundled:
            raise UsageError(f"{self.noun}: the key {key!r} is already taken")
        self._registered[key] = _Entry(entry, args, kwargs)

    def key_for(self, entry: Any, name: str) -> str:
        """Register an object that was given directly, under `name` if that is free."""
        for key, known in self._registered.items():
            if known.entry is entry and not known.args and not known.kwargs:
                return key
        key = name.replace(":", "-")
        while key in self._registered or key in self._bundled:
            key += "+"
        self.register(entry, key)
        return key

    def names(self) -> list[str]:
        return sorted({*self._bundled, *self._registered, *self._installed()})

    def make(self, key: str) -> Any:
        entry, args, kwargs = self._find(key)
        with users_code(f"{self.noun} {key}"):
            if inspect.isclass(entry):
                return entry(*args, **kwargs)
            return partial(entry, *args, **kwargs) if args or kwargs else entry

    def about(self, key: str) -> str:
        try:
            return inspect.cleandoc(self._find(key).entry.__doc__ or "").partition("\n")[0]
        except UsageError as error:
            return f"Cannot be loaded: {error}"

    def _find(self, key: str) -> _Entry:
        if key in self._registered:
            return self._registered[key]
        if path := self._bundled.get(key) or self._installed().get(key):
            with users_code(f"{self.noun} {key}"):
                return _Entry(resolve_name(path), (), {})
        hint = did_you_mean(key, self.names()) or "; `regrade eval --list` shows them"
        raise UsageError(f"{self.noun}: there is none called {key!r}{hint}")

    def _installed(self) -> dict[str, str]:
        from importlib.metadata import entry_points

        return {each.name: each.value for each in entry_points(group=f"regrade.{self.noun}s")}


TESTS = Registry(
    "test",
    {
        "demo_01": f"{_EXAMPLES}.simple:SimpleQuestions",
        "demo_02": f"{_EXAMPLES}.unpacking:PackedQuestions",
        "demo_03": f"{_EXAMPLES}.paired:PairedQuestions",
        "demo_04": f"{_EXAMPLES}.annotated:AnnotatedReplies",
    },
)
SUTS = Registry(
    "sut",
    {
        f"demo_{name}": f"{_EXAMPLES}.suts:{name}"
        for name in ("yes_no", "always_angry", "always_sorry")
    }
    | {"demo_random_words": f"{_EXAMPLES}.suts:RandomWords"},
)
ANNOTATORS = Registry("annotator", {"demo_annotator": f"{_EXAMPLES}.annotated:LetterCounter"})


def python_files(path: Path) -> list[Path]:
    """The file itself, or the Python files directly in a folder."""
    path = absolute(path).resolve()
    files = sorted(path.glob("[!_.]*.py")) if path.is_dir() else [path]
    if not files or not files[0].is_file() or files[0].suffix != ".py":
        raise UsageError(f"{path}: expected a Python file, or a folder that holds some")
    return files


def file_hash(path: Path) -> str:
    with path.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()


def load_file(path: Path) -> ModuleType:
    """Import a file once, under the same name in every process. It can import its neighbours."""
    if str(path.parent) not in sys.path:
        sys.path.append(str(path.parent))
    invalidate_caches()
    with users_code(str(path)):
        usual = util.find_spec(path.stem) if path.stem.isidentifier() else None
        if usual and usual.origin and Path(usual.origin).resolve() == path:
            return import_module(path.stem)
        # Its name is taken, as `test.py` is by the standard library.
        name = "regrade_plugin_" + hashlib.sha256(bytes(path)).hexdigest()[:12]
        if name not in sys.modules:
            spec = util.spec_from_file_location(name, path)
            assert spec and spec.loader
            sys.modules[name] = module = util.module_from_spec(spec)
            try:
                spec.loader.exec_module(module)
            except BaseException:
                del sys.modules[name]
                raise
        return sys.modules[name]


def check_neighbours(files: list[Path]) -> None:
    """Python has one module of each name, so old/ and new/ would silently share a helper."""
    folders = {file.parent for file in files}
    for name, module in list(sys.modules.items()) if len(folders) > 1 else ():
        origin = Path(getattr(module, "__dict__", {}).get("__file__") or "")
        folder = origin.parent.parent if origin.name == "__init__.py" else origin.parent
        if folder in folders and origin not in files:
            for twin in (other / origin.relative_to(folder) for other in folders - {folder}):
                if twin.exists():
                    raise UsageError(
                        f"{origin} and {twin} would both be the module {name};"
                        " rename one, or make two runs and use `regrade compare`"
                    )
