"""Flags and environment variables, derived from a suite's settings."""

import argparse
import io
import logging
import os
import re
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any, NoReturn, TypeVar, get_origin

import msgspec

from regrade.engine.access import Access, Endpoint, parse_headers
from regrade.engine.settings import did_you_mean, field_help, typed, validate
from regrade.errors import UsageError

S = TypeVar("S", bound=msgspec.Struct)


class Parser(argparse.ArgumentParser):
    """Takes `_` and `-` alike in long flags, which are declared with `_`."""

    def __init__(self, *args: Any, **options: Any) -> None:
        super().__init__(*args, **options)
        # The default misses `--seed -1e-05`, which is how a small seed prints.
        self._negative_number_matcher = re.compile(r"^-\.?\d")

    def error(self, message: str) -> NoReturn:
        # A stray word may be an unquoted header value or a URL, so only flags are repeated.
        if message.startswith("unrecognized arguments"):
            flags = re.findall(r"(?<= )--?[A-Za-z][\w-]*", message)
            message = "a value has no flag before it; quote values that hold spaces"
            if flags:
                known = list(self._option_string_actions)
                message = f"there is no flag {flags[0]}{did_you_mean(flags[0], known)}"
        raise UsageError(f"{message}\nSee `{self.prog} --help`.")

    def parse_known_args(self, args: Any = None, namespace: Any = None) -> Any:
        return super().parse_known_args([_underscored(word) for word in args], namespace)


def _underscored(word: str) -> str:
    return re.sub(r"^--\w[\w-]*(?==|$)", lambda flag: "--" + flag[0][2:].replace("-", "_"), word)


def load_env_file() -> None:
    """Read the nearest `.env`. Variables that are already set win."""
    from dotenv import find_dotenv, load_dotenv

    if path := find_dotenv(usecwd=True):
        from regrade.inputs.text import read_text

        try:
            load_dotenv(stream=io.StringIO(read_text(Path(path))))
        except UnicodeEncodeError:
            raise UsageError(f"{path} holds text that this locale lacks; use a UTF-8 one") from None
    level = os.environ.get("LOG_LEVEL", "").strip().upper() or "INFO"
    if level not in logging.getLevelNamesMapping():
        raise UsageError(f"LOG_LEVEL: expected DEBUG, INFO, WARNING or ERROR, got {level!r}")
    # Only our own logger: the libraries' debug output holds URLs and query parameters.
    logging.basicConfig(format="%(message)s")
    logging.getLogger("regrade").setLevel(level)


def add_settings(
    parser: argparse.ArgumentParser, kind: type[msgspec.Struct], omit: Collection[str] = ()
) -> None:
    """A flag for each field that `about` describes: a switch, a value, or a repeatable value."""
    fields = sorted(msgspec.structs.fields(kind), key=lambda f: f.name not in kind.__annotations__)
    for field in fields:
        about = field_help(field.type)
        if not about or field.name in omit:
            continue
        text = about["description"]
        options: dict[str, Any] = {"metavar": field.name.rpartition("_")[2].upper()}
        if field.default is False:
            options = {"action": "store_true"}
        elif get_origin(field.type.__origin__) is list:
            options["action"] = "append"
        elif field.default not in (None, "", msgspec.NODEFAULT):
            fallback = f"${about['env']} or " if about["env"] else ""
            text += f" (default: {fallback}{field.default})"
        parser.add_argument(
            f"--{field.name}", help=text.replace("%", "%%"), default=None, **options
        )


def read_settings(
    args: argparse.Namespace,
    kind: type[S],
    extra: Mapping[str, Any] | None = None,
    defaults: Mapping[str, Any] | None = None,
) -> S:
    """`extra` wins over flags, flags over the environment, and that over `defaults`."""
    values = dict(defaults or {})
    for field in msgspec.structs.fields(kind):
        about = field_help(field.type)
        value = getattr(args, field.name, None) if about else None
        if value is None and about.get("env"):
            # CI gives an unset secret as an empty variable.
            value = os.environ.get(about["env"], "").strip() or None
        if value is not None:
            values[field.name] = typed(value, field.type)
    return validate({**values, **(extra or {})}, kind)


def pairs(given: list[str] | None, flag: str) -> list[tuple[str, str]]:
    """The values of a repeatable KEY=VALUE flag, split at the first `=`."""
    found = []
    for text in given or ():
        key, equals, value = text.partition("=")
        if not key or not equals:
            raise UsageError(f"{flag}: expected KEY=VALUE, got {text!r}")
        found.append((key, value))
    return found


def json_or_text(value: str) -> Any:
    try:
        return msgspec.json.decode(value)
    except (ValueError, RecursionError):
        return value


def add_header_flag(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--header",
        action="append",
        default=[],
        metavar="'NAME: VALUE'",
        help="send this header; repeatable, and also read from $REGRADE_HEADERS, one a line",
    )


def read_headers(args: argparse.Namespace) -> dict[str, str]:
    return parse_headers([*os.environ.get("REGRADE_HEADERS", "").splitlines(), *args.header])


def add_endpoint_flags(parser: argparse.ArgumentParser, *aliases: str) -> None:
    parser.add_argument(
        "--endpoint", *aliases, metavar="URL", help="what to test (default: $REGRADE_ENDPOINT)"
    )
    parser.add_argument(
        "--baseline_endpoint",
        metavar="URL",
        help="the grader now in production: a change that it shares is stale history"
        " (default: $REGRADE_BASELINE_ENDPOINT)",
    )
    add_header_flag(parser)
    parser.add_argument(
        "--baseline_header",
        action="append",
        default=[],
        metavar="'NAME: VALUE'",
        help="a header for the baseline, which never gets --header ($REGRADE_BASELINE_HEADERS)",
    )


def read_endpoints(args: argparse.Namespace) -> Access:
    access = {}
    if url := args.endpoint or os.environ.get("REGRADE_ENDPOINT"):
        access["target"] = Endpoint(url.strip(), read_headers(args))
    if url := args.baseline_endpoint or os.environ.get("REGRADE_BASELINE_ENDPOINT"):
        lines = os.environ.get("REGRADE_BASELINE_HEADERS", "").splitlines()
        access["baseline"] = Endpoint(url.strip(), parse_headers([*lines, *args.baseline_header]))
    return access


def add_json_flag(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print the result as JSON")
