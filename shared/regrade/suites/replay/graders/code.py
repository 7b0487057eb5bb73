"""The files of each revision of a grader."""

import ast
import re
import warnings
from pathlib import Path

from regrade.errors import UsageError
from regrade.host import repository
from regrade.host.git import GitError
from regrade.host.requirements import Requirements, read_requirements, text_of
from regrade.host.snapshots import Snapshots, contents, copy_files, digest, files_in
from regrade.suites.replay.graders.checkout import Checkout, DoesNotStart

MAX_ADAPTER_LINES = 40
# Lambda Feedback's base image has these, so its graders import them without listing them.
_IN_BASE_IMAGE = {
    "evaluation_function_utils": "evaluation-function-utils",
    "typing_extensions": "typing-extensions",
    "jsonschema": "jsonschema",
    "requests": "requests",
    "dotenv": "python-dotenv",
    "yaml": "pyyaml",
}
_SOURCE = re.compile(
    r"\.(pyx?|[cm]?[jt]s|go|rs|java|kt|scala|c|h|cc|[ch]pp|cs|rb|php|pl|lua|r|jl|m|hs|ml|swift"
    r"|lean|wls?|mac|g4|lark)$",
    re.IGNORECASE,
)
_DECISIONS = (ast.Compare, ast.BoolOp, ast.BinOp, ast.Not, ast.If, ast.IfExp, ast.For, ast.While)
_IMPORT = re.compile(r"^\s*(?:from|import)\s+(\.|\w+)", re.MULTILINE)


def snapshots(store: str | Path) -> Snapshots:
    return Snapshots(Path(store, "code"))


def code_of(checkout: Checkout, commit: str | None) -> Path:
    """Give a folder with a commit's files, or for None the candidate's. Its name is a digest."""
    kept = snapshots(checkout.store)
    candidate = kept.find(checkout.snapshot)
    if candidate is None:
        raise UsageError(f"The copy of this run's grader is gone from {checkout.store}. Run again.")
    if commit is None:
        return candidate
    try:
        return _committed(checkout, commit, kept, candidate)
    except GitError as error:
        raise DoesNotStart(f"{commit[:7]} cannot be checked out: {error}.") from None


def requirements_of(checkout: Checkout, code: Path) -> Requirements:
    """Read what one revision needs to have installed."""
    start = (code / checkout.file).parent if checkout.file else code / checkout.folder
    needs = read_requirements(code, start)
    if not needs.python and code.name != checkout.snapshot:
        # Nearer the truth than whichever Python regrade runs on.
        needs.python = requirements_of(checkout, code_of(checkout, None)).python
    if "baseevalutionfunctionlayer" in text_of(code / needs.folder / "Dockerfile").lower():
        imported = {name for file in start.rglob("*.py") for name in _IMPORT.findall(_source(file))}
        needs.extra = [package for name, package in _IN_BASE_IMAGE.items() if name in imported]
    return needs


def is_secret(name: str) -> bool:
    """Whether a file is one that no grader is shown, even if it is committed."""
    return bool(re.fullmatch(r"\.env(\..*|rc)?|gha-creds-.*\.json", name.rpartition("/")[2]))


def is_source(name: str) -> bool:
    """Whether a file's name marks it as a program's text."""
    return bool(_SOURCE.search(name))


def syntax_tree(source: str | bytes) -> ast.Module | None:
    """Parse a grader's Python without its warnings. None if our own Python cannot read it."""
    try:
        with warnings.catch_warnings(action="ignore"):
            return ast.parse(source)
    except (SyntaxError, ValueError, RecursionError):
        return None


def _committed(checkout: Checkout, commit: str, kept: Snapshots, candidate: Path) -> Path:
    tree = repository.resolve(checkout.top, commit, "tree")
    if tree is None:
        raise GitError(f"{checkout.repository} does not have it")

    def export(folder: Path) -> None:
        repository.export(checkout.top, commit, folder)
        for name in filter(is_secret, list(files_in(folder))):
            (folder / name).unlink()

    name = digest(tree, repository.submodules(checkout.top))
    own = kept.find(name) or kept.add(export, name)
    lent = [
        file
        for file in files_in(candidate)
        if any(Path(file).is_relative_to(path) for path in checkout.lent)
    ]
    if checkout.file and checkout.file not in lent and not (own / checkout.file).exists():
        _check_adapter(checkout.file, commit, own, candidate)
        lent.append(checkout.file)
    lent = [file for file in lent if not (own / file).exists()]
    if not lent:
        return own

    def with_lent(folder: Path) -> None:
        copy_files(own, files_in(own), folder)
        copy_files(candidate, lent, folder)

    content = contents(candidate)
    name = digest(name, [(file, content[file]) for file in lent])
    return kept.find(name) or kept.add(with_lent, name)


def _check_adapter(file: str, commit: str, own: Path, candidate: Path) -> None:
    """Lending a revision the grader itself would compare the candidate with the candidate."""
    source = _source(candidate / file)
    modules = [name for name in files_in(own) if name.endswith(".py")]
    names = {part for name in modules for part in name.removesuffix(".py").split("/")}
    uses_revision = bool({".", *names} & set(_IMPORT.findall(source)))
    small = len([line for line in source.splitlines() if line.strip()]) <= MAX_ADAPTER_LINES
    defined = _functions(source)
    moved = any(
        defined & _functions(_source(own / name))
        for name in modules
        if not (candidate / name).exists()
    )
    if moved or not small or not uses_revision or _decides(source):
        raise DoesNotStart(
            f"{commit[:7]} has no {file}. If that file only calls the grader, which {commit[:7]}"
            f" does have, lend it with --grader_file {file}."
        )


def _decides(source: str) -> bool:
    """Whether the code could work out a mark itself, and not only pass one on."""
    tree = syntax_tree(source)
    return tree is None or any(isinstance(node, _DECISIONS) for node in ast.walk(tree))


def _functions(source: str) -> set[str]:
    return set(re.findall(r"^(?:async )?def (\w+)", source, re.MULTILINE))


def _source(file: Path) -> str:
    return file.read_text(errors="replace") if file.is_file() else ""
