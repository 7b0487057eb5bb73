"""Calls a project's own fixtures during collection, when the rows must already be counted.

pytest has no public way to find a fixture at that stage, so its manager is used here and only here.

PYTEST_DONT_REWRITE: its siblings may import it first, which pytest 8 would warn of.
"""

import inspect
from types import SimpleNamespace
from typing import Any

import pytest


class EarlyFixtures:
    """The fixtures that one test could ask for."""

    def __init__(self, metafunc: pytest.Metafunc) -> None:
        self._test = metafunc.definition
        self._manager = self._test.session._fixturemanager
        plugins = metafunc.config.pluginmanager.get_plugins()
        self._holders = [metafunc.cls, metafunc.module, *plugins]

    def find(self, name: str) -> "pytest.FixtureDef[Any] | None":
        """The nearest definition."""
        definitions = self._manager.getfixturedefs(name, self._test)
        return definitions[-1] if definitions else None

    def identity(self, name: str, within: tuple[str, ...] = ()) -> tuple[Any, ...]:
        """Equal for two tests only if the fixture, and all that it asks for, are the same."""
        definition = self.find(name)
        if definition is None or name in within:
            return ()
        return (definition, *(self.identity(each, (*within, name)) for each in definition.argnames))

    def ending_in(self, suffix: str) -> list[str]:
        """The names that end so, among those of the test's class, its module and any conftest."""
        names = {suffix, *(name for holder in self._holders for name in dir(holder))}
        return sorted(name for name in names if name.endswith(suffix) and self.find(name))

    def values(self, name: str) -> list[Any]:
        """What the fixture gives for each of its `params`, or its one value."""
        from regrade.errors import UsageError
        from regrade.host.python import users_code

        definition = self.find(name)
        if definition is None:
            raise UsageError(f"there is no fixture {name}")
        function = definition.func
        deferred = (
            inspect.isgeneratorfunction,
            inspect.iscoroutinefunction,
            inspect.isasyncgenfunction,
        )
        if any(is_kind(function) for is_kind in deferred) or name in definition.argnames:
            raise UsageError(
                f"the fixture {name} is needed during collection, so it must be a plain function"
                " that returns its value; or give the value to @pytest.mark.evaluation"
            )
        others = {each: self.value(each) for each in definition.argnames if each != "request"}
        values = []
        params = [None] if definition.params is None else definition.params
        for param in params:
            arguments = dict(others)
            if "request" in definition.argnames:
                config = self._test.config
                arguments["request"] = SimpleNamespace(param=_unwrapped(name, param), config=config)
            with users_code(f"the fixture {name}, called during collection"):
                values.append(function(**arguments))
        return values

    def value(self, name: str) -> Any:
        """What a fixture without `params` gives."""
        from regrade.errors import UsageError

        if name == "pytestconfig":
            return self._test.config
        values = self.values(name)
        if len(values) != 1:
            raise UsageError(f"the fixture {name} has params; only completion_params may")
        return values[0]


def _unwrapped(name: str, param: Any) -> Any:
    from regrade.errors import UsageError

    if not isinstance(param, type(pytest.param())):
        return param
    if param.marks:
        raise UsageError(f"the fixture {name} has marked params; choose among them with -k")
    return param.values[0]
