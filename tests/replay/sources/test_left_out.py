"""A sample that filters have left short says so."""

from tests.replay.conftest import submission, write_history
from tests.replay.sources.conftest import FUNCTION, draw


def test_a_short_sample_counts_what_was_left_out_of_a_file(cli, grader):
    recent = {"created_at": "2026-05-01"}
    write_history(
        [
            submission(0, **recent),
            submission(1, **recent, eval_function_name="compareexpressions"),
            submission(2, **recent, params={"p": 1}),
            submission(3, created_at="2020-01-01"),
            submission(4, **recent),
        ]
    )
    cli("exclusions", *FUNCTION, "add", "--any_id", "--ids", "s4")
    flags = {"from_file": "history.jsonl", "since": "2026-01-01", "exclude_grade_param": "p=1"}
    words = [word for name, value in flags.items() for word in (f"--{name}", value)]
    assert (
        "Rows left out of the sample: 1 of other functions, 1 by their parameters,"
        " 1 from before --since, 1 on the exclusion list."
    ) in " ".join(cli("run", "--endpoint", grader.url, *FUNCTION, *words).out.split())
    assert "left_out" not in draw(sql_limit=1, **flags).notes


def test_a_short_sample_accounts_for_every_submission_of_the_function(sql):
    sql("""UPDATE "Submission" SET grade = NULL WHERE id::text > '01'""")
    [[stored]] = sql("""
        SELECT count(*) FROM "Submission" s JOIN "ResponseArea" a ON a.id = s."responseAreaId"
        WHERE a."evaluationFunctionId" = md5('function:1')::uuid""")
    sample = draw(exclude_grade_param="rtol=0.01")
    counts = sample.notes["left_out"]
    assert counts.keys() == {"ungraded", "earlier", "unpublished", "filtered"}
    assert len(sample.ids) + sum(counts.values()) == stored
