"""The test, annotators and SUTs that the settings name, each loaded when first needed."""

import threading
from collections.abc import Collection, Iterable
from functools import cached_property
from pathlib import Path
from typing import Any
from weakref import WeakValueDictionary

from regrade.errors import UsageError
from regrade.host.files import file_hash
from regrade.host.python import load_file, users_code
from regrade.suites.models import suts
from regrade.suites.models.base import Annotator, ModelAnnotator, PromptResponseTest
from regrade.suites.models.llm_judge import LLMJudge
from regrade.suites.models.registry import ANNOTATORS, TESTS, check_neighbours
from regrade.suites.models.settings import ModelSettings

JUDGE = "judge"
"""The name of the annotator that `--judge llm` stands for."""

_loaded_versions: dict[str, str] = {}


def _check(name: str, version: str) -> None:
    """Outcomes from two versions of a test or a SUT must not share one verdict."""
    if not Path(name).is_file() or file_hash(Path(name)) != version:
        raise UsageError(f"{name} has changed or moved since the run began")


def _load(name: str, version: str) -> None:
    """Checked only the first time, so that editing a file does not spoil the run in progress."""
    if name not in _loaded_versions:
        _check(name, version)
        load_file(Path(name))
        _loaded_versions[name] = version
    if _loaded_versions[name] != version:
        raise UsageError(f"this process has loaded another version of {name}; restart Python")


class LoadedCode:
    def __init__(self, settings: ModelSettings) -> None:
        self._settings = settings
        self._suts: dict[str, Any] = {}

    def check_files(self) -> None:
        for name, version in self._settings.plugins.items():
            _check(name, version)

    def _load_plugins(self) -> None:
        for name, version in self._settings.plugins.items():
            _load(name, version)
        check_neighbours([Path(name) for name in self._settings.plugins])

    @cached_property
    def test(self) -> PromptResponseTest | None:
        key = self._settings.test
        if not key:
            return None
        self._load_plugins()
        test = TESTS.make(key)
        if not isinstance(test, PromptResponseTest):
            raise UsageError(f"test {key}: expected a subclass of PromptResponseTest")
        return test

    @cached_property
    def annotators(self) -> dict[str, Annotator | ModelAnnotator]:
        settings = self._settings
        if settings.judge_model and settings.rubric:
            return {JUDGE: LLMJudge(settings.judge_model, settings.rubric)}
        if self.test is None:
            return {}
        found = {}
        with users_code(f"test {settings.test}"):
            for name, given in self.test.get_annotators().items():
                found[name] = ANNOTATORS.make(given) if isinstance(given, str) else given
                if not isinstance(found[name], Annotator | ModelAnnotator):
                    raise UsageError(f"annotator {name}: expected an Annotator or a ModelAnnotator")
        return found

    @property
    def specs(self) -> list[str]:
        """Every SUT that is asked, including the annotators'."""
        under_test = [] if self._settings.rescore else self._settings.sut
        return list(dict.fromkeys([*under_test, *self.judge_specs]))

    @property
    def judge_specs(self) -> list[str]:
        return [each.sut for each in self.annotators.values() if isinstance(each, ModelAnnotator)]

    def sut(self, spec: str) -> Any:
        if spec not in self._suts:
            self._load_plugins()
            self._suts[spec] = suts.load(spec, Path(self._settings.folder).absolute())
        return self._suts[spec]

    def require(self, spec: str, needed: Iterable[str]) -> None:
        """Refuse a SUT that is to be asked, and lacks one of these capabilities."""
        if spec not in self.specs:
            return
        has: Collection[str] = suts.CHAT_CAPABILITIES
        if not suts.served(spec):
            has = suts.capabilities(self.sut(spec))
        missing = sorted(set(needed).difference(has))
        if missing:
            raise UsageError(f"sut {spec} lacks what the test needs: {', '.join(missing)}")


_in_use: WeakValueDictionary[tuple[Any, ...], LoadedCode] = WeakValueDictionary()


def loaded_code(settings: ModelSettings) -> LoadedCode:
    """The code that these settings name, shared so that a local model is loaded only once."""
    judge = (settings.judge_model, settings.rubric, settings.rescore)
    key = (settings.test, *settings.sut, *settings.plugins.items(), settings.folder, *judge)
    return _in_use.setdefault((threading.get_ident(), *key), LoadedCode(settings))
