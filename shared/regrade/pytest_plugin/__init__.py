"""The pytest plugin. Every pytest run loads these modules, so they import the engine late."""

from pkgutil import iter_modules

pytest_plugins = [f"{__name__}.{module.name}" for module in iter_modules(__path__)]
