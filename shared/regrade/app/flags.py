"""A suite's flags, described once for the command line and for pytest."""

from collections.abc import Collection, Iterable, Iterator
from typing import Any, NamedTuple

import msgspec
from msgspec import inspect

from regrade.engine.roles import Role
from regrade.engine.settings import Settings, field_help, kinds_of
from regrade.engine.suite import Suite


class Flag(NamedTuple):
    name: str
    """The keyword that takes its value."""
    spellings: tuple[str, ...]
    """Without the dashes."""
    options: dict[str, Any]
    """For argparse's `add_argument`. A flag that is not given must come out as None."""
    may_be_empty: bool = False


def flags_of_suite(kind: type[Suite[Any]]) -> list[Flag]:
    """Every flag that a suite declares."""
    fields = [*flags_of_fields(kind.settings_type), *flags_of_fields(kind.more_flags)]
    # What every suite has comes last.
    fields.sort(key=lambda flag: flag.name in Settings.__struct_fields__)
    return [*flags_of_roles(kind.roles), *fields]


def flags_of_roles(roles: Iterable[Role]) -> Iterator[Flag]:
    """A flag for each role's URL, and one for its headers."""
    for role in roles:
        default = f" (default: ${role.variable})" if role.variable else ""
        url = {"metavar": "URL", "help": role.help + default}
        yield Flag(role.flag, (role.flag, *role.aliases), url)
        more = f"; also read from ${role.header_variable}" if role.header_variable else ""
        text = f"send this header to --{role.flag} alone; repeatable{more}"
        header = {"action": "append", "metavar": "'NAME: VALUE'", "help": text}
        yield Flag(role.header_flag, (role.header_flag,), header)


def flags_of_fields(kind: type[msgspec.Struct], omit: Collection[str] = ()) -> Iterator[Flag]:
    """A flag for each field that `about` describes: a switch, a value or a repeatable value."""
    for field in msgspec.structs.fields(kind):
        if field_help(field.type) and field.name not in omit:
            yield from _flags_of_field(field)


def _flags_of_field(field: msgspec.structs.FieldInfo) -> Iterator[Flag]:
    name, about, kinds = field.name, field_help(field.type), kinds_of(field.type)
    spellings = (name, *about.get("aliases", ()))
    text = about["description"].replace("%", "%%")
    metavar = about.get("metavar") or name.rpartition("_")[2].upper()
    if any(isinstance(each, inspect.BoolType) for each in kinds):
        yield Flag(name, spellings, {"action": "store_true", "help": text})
        if field.default is not False:
            yield Flag(name, (f"no_{name}",), {"action": "store_false", "help": f"not --{name}"})
    elif any(isinstance(each, inspect.CollectionType) for each in kinds):
        text += "; repeatable"
        yield Flag(name, spellings, {"action": "append", "metavar": metavar, "help": text})
    else:
        if field.default not in (None, "", msgspec.NODEFAULT):
            variable = f"${about['env']} or " if about.get("env") else ""
            text += f" (default: {variable}{field.default})".replace("%", "%%")
        yield Flag(name, spellings, {"metavar": metavar, "help": text}, field.default == "")
