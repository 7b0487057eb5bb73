"""`grade class`: one run on the engine, kept on this machine."""

import argparse
from pathlib import Path

from msgspec.structs import astuple

from regrade import wiring
from regrade.cli.grade import choosing, show
from regrade.cli.progress import ProgressDisplay
from regrade.engine.gate import EXIT_CODES
from regrade.engine.view import RunView
from regrade.errors import UsageError
from regrade.host.usage import cores
from regrade.inputs.paths import absolute
from regrade.suites.classroom.config import Config, TestsSection, usual_folder
from regrade.suites.classroom.project import read_project
from regrade.suites.classroom.roster import Repository
from regrade.suites.classroom.settings import ClassroomSettings
from regrade.suites.classroom.suite import ClassroomSuite
from regrade.suites.classroom.summary import Standing, standings

MOST_DEFAULT_JOBS = 32
GITHUB_JOBS = 4
CREDENTIALS = (".ssh", ".gnupg", ".config", ".git-credentials", ".netrc", ".cargo/credentials.toml")


def grade_class(args: argparse.Namespace, config: Config) -> int:
    repositories = choosing.repositories(args, config, choosing.milestone(args, config))
    settings = _settings(args, config, repositories)
    suite = ClassroomSuite(settings)
    access = suite.access({})
    runner = wiring.local(wiring.home())
    with ProgressDisplay() as progress:
        view = runner.run(suite, access, progress)
    everyone = standings(settings, view)
    if args.json:
        show.as_json([standing.grade for standing in everyone])
    else:
        _show_students(everyone, repositories, args)
        page = runner.services.files.link(f"{view.run.folder}/report.html")
        _show_ending(view, settings, page)
    return EXIT_CODES[view.closing.verdict]


def _settings(
    args: argparse.Namespace, config: Config, repositories: list[Repository]
) -> ClassroomSettings:
    private = [wiring.home(), usual_folder(), *(Path.home() / name for name in CREDENTIALS)]
    if config.canvasmapper.map_path:
        private.append(Path(config.canvasmapper.map_path))
    settings = ClassroomSettings(
        project=args.project,
        students=[repository.student for repository in repositories],
        suffix=repositories[0].suffix,
        folder=str(Path.cwd()),
        config_path=str(config.path),
        org=config.git.org,
        paths=TestsSection(*(str(absolute(path)) for path in astuple(config.test))),
        test_name=args.test_name,
        github_action=args.github_action,
        no_sandbox=args.no_sandbox,
        sandbox=config.sandbox,
        private=[str(absolute(path)) for path in private],
        keep_output=args.very_verbose,
    )
    if args.github_action:
        from regrade.suites.classroom.services import github

        settings.org = config.required("Git", "org")
        settings.request_delay = github.REQUEST_DELAY
        settings.max_concurrency = args.jobs or GITHUB_JOBS
        return settings
    settings.fingerprint = read_project(config.test, args.project, args.test_name).fingerprint()
    if not any(Path(repository.folder).is_dir() for repository in repositories):
        example = repositories[0].folder
        raise UsageError(f"There is no repository here, such as ./{example}; run grade clone.")
    # Students who share ports or processes could spoil each other's tests.
    apart = not (args.no_sandbox or config.sandbox.network)
    settings.max_concurrency = args.jobs or (min(2 * cores(), MOST_DEFAULT_JOBS) if apart else 1)
    return settings


def _show_students(
    everyone: list[Standing], repositories: list[Repository], args: argparse.Namespace
) -> None:
    longest = max(len(repository.folder) for repository in repositories)
    for standing, repository in zip(everyone, repositories, strict=True):
        show.label(repository.folder, longest)
        if standing.marks is None:
            show.say(standing.grade.comment, show.YELLOW)
            continue
        for check in standing.marks.checks:
            show.check(check, args)
        show.ending(standing.marks, args.verbose or args.very_verbose)
    show.histogram([standing.marks for standing in everyone if standing.marks])


def _show_ending(view: RunView, settings: ClassroomSettings, page: str) -> None:
    show.say("")
    for caveat in view.run.caveats:
        show.say(caveat, show.YELLOW)
    name = settings.results_file.name
    if view.closing.not_run:
        show.say(f"{view.closing.reason} {name} was not written.", show.YELLOW)
    elif settings.test_name is not None:
        show.say(f"Only one test was run, so {name} was not written.")
    else:
        if errored := view.closing.tally.errored:
            show.say(f"{errored:,} not graded; they have no score to upload.", show.YELLOW)
        show.say(f"Results: {name}")
    show.say(f"Run:     {view.run.id}\nReport:  {page}")
    if view.closing.not_run:
        show.say(f"Next:    regrade resume {view.run.id}")
