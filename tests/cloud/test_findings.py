"""A cloud run finds what an embedded one does: opinions, probes, other changes and noise."""

from pathlib import Path

import pytest

from tests.support.graders import following

FOUND = ("verdict", "referee", "probes", "beyond_the_mark", "marks", "noise")
QUERY = """SELECT n::text AS id, 'q' || n % 3 AS area, 'x+' || n AS response,
'x+' || n % 3 AS answer, NULL AS grade FROM generate_series(0, 59) n"""


def old_rule(response, answer, params):
    return response == answer, "Try again."


def new_rule(response, answer, params):
    return response.strip() in (answer, "x+4", ""), "Try once more."


@pytest.mark.parametrize("flags", [("--probes", 45), ("--noisy",)])
def test_both_find_the_same(system, cli, serve, history_db, postgres, monkeypatch, flags):
    Path("history.sql").write_text(QUERY)
    old, new = serve(following(old_rule)), serve(following(new_rule))
    run = ("run", "--eval_function_name", "f", "--query_file", "history.sql", "--seed", 0.5)
    run += ("--endpoint", new.url, "--baseline_endpoint", old.url, *flags)
    cloud = cli(*run, "--cloud", system.url).report
    monkeypatch.setenv("DATABASE_URL", postgres.url(history_db))
    embedded = cli(*run).report
    assert [cloud[key] for key in FOUND] == [embedded[key] for key in FOUND]
    assert cloud["noise"] or (cloud["probes"]["failed"] and cloud["beyond_the_mark"]["feedback"])
    assert cloud["reports"].keys() == embedded["reports"].keys()
