"""Which changed lines were run, and which requests go first."""

import regrade
from tests.graders.conftest import files_under, rows

GRADER = '''\
LIMIT = 1

def rare(response):
    """Only one request comes here."""
    return response == "rare"

def grade(response, answer, params):
    assert rare.__doc__
    if response == "rare":
        return rare(response)
    elif response == "never":
        return (
            1 <= 2
        )
    return response == answer
'''


def test_the_report_lists_changed_lines_that_no_request_ran(repo, run):
    repo.commit({"grader.py": GRADER})
    changed = GRADER.replace("<=", ">=").replace("LIMIT = 1", "LIMIT = 2  ").replace("Only", "Just")
    changed = changed.replace(
        "    return response == answer", "    # Why.\n    return answer == response"
    )
    unused = "def helper():\n    return 1\n"
    repo.write({"grader.py": changed, "unused.py": unused, "grader_test.py": unused})
    result = run(rows("x", "y"), baseline_ref="main")
    assert result
    assert result.report["changed_lines"] == {
        "traced": 3,
        "not_run": 2,
        "untraced": 2,
        "first_not_run": [
            {"file": "grader.py", "line": 13, "code": "1 >= 2"},
            {"file": "unused.py", "line": 2, "code": ""},
        ],
    }
    sentence = "No request ran 2 of the 3 changed lines in functions: grader.py:13, unused.py:2"
    assert sentence in str(result)
    (repo.folder / ".regrade/graders").rename(repo.folder / "gone")
    assert sentence in str(regrade.open_run(result.run_id))


def test_requests_that_last_ran_a_changed_function_go_first(repo, run):
    repo.commit({"grader.py": GRADER})
    history = rows(*(f"r{n}" for n in range(60)), "rare", grade=0)
    before = [record.id for record in run(history, seed=0.5).records]
    assert before[0] != "s60"
    repo.write({"grader.py": GRADER.replace('return response == "rare"', "return False")})
    result = run(history, seed=0.5, baseline_ref="main")
    before.remove("s60")
    assert [record.id for record in result.records] == ["s60", *before]
    assert "Every changed line in a function was run (1)." in str(result)


def test_each_lane_begins_with_a_parameter_that_the_change_names(repo, run):
    source = "def grade(response, answer, params):\n    return params.get('atol', 0) > 1\n"
    repo.commit({"grader.py": source})
    history = rows(*(f"r{n}" for n in range(60)), grade=0)
    for row in history[-2:]:
        row["grade_params"] = {"atol": 1}
    assert run(history)
    repo.write({"grader.py": source.replace(">", ">=")})
    result = run(history, baseline_ref="main", max_concurrency=2)
    outcomes = [record.status for record in result.records]
    assert len(outcomes) == 60
    assert [place for place, each in enumerate(outcomes) if each == "failed"] == [0, 10]


def test_a_response_with_a_rare_word_from_the_diff_goes_first_even_in_a_first_run(repo, run):
    source = (
        'SIGNS = ["+"]\ndef grade(response, answer, params):\n    return response[0] in SIGNS\n'
    )
    repo.commit({"grader.py": source})
    repo.write({"grader.py": source.replace('"+"', '"+", "π"')})
    history = rows(*(f"r{n}" for n in range(60)), "π/6", grade=0)
    first = next(iter(run(history, seed=0.5, baseline_ref="main").records))
    assert (first.id, first.status) == ("s60", "failed")


def test_only_the_graders_tracked_code_gives_words_to_probes(repo, run):
    echo = "def grade(response, answer, params):\n    return {'is_correct': False, 'feedback': %r}"
    repo.commit({"grader.py": echo % "Old."})
    repo.write({"grader.py": echo % "New." + "\nWORD = 'zeta'"})

    def asked():
        result = run(rows("x"), baseline_ref="main", probes=200, seed=0.5, report_dir="out")
        return sorted(record.id for record in result.records)

    before = asked()
    repo.write({"book.toml": "name = 'docs'", "tests/test_it.py": "assert 'tested'"})
    repo.write({"grader.py": echo % "New." + "\nWORD = 'zeta'  # not 'this'"})
    repo.git("add", "-A")
    repo.write({"local.env": "A='hunter'", "mine.py": "def key():\n    return 'hunter'"})
    assert asked() == before
    reports = b"".join(files_under("out").values())
    assert b"zeta" in reports
    assert b"hunter" not in reports
