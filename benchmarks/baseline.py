"""The baseline: a replay that works as the tool that regrade replaces does.

It joins every eligible submission to its symbols, groups them all, orders by random(), holds the
rows in memory, makes one task and one request per record, and stores nothing. It reads through
SQLAlchemy and psycopg2, and checks each muEd request against the official schema, as that tool
does. Unlike it, the baseline logs nothing and does not load the Firestore library.
"""

import argparse
import asyncio
import json
import os
import time
from datetime import date
from pathlib import Path

import aiohttp
from sqlalchemy import create_engine, make_url, text

QUERY = """
SELECT s.id, s.submission, s.answer::jsonb AS answer, s.grade::int::boolean AS grade, s.feedback,
       s."rawResponse"::jsonb -> 'error' ->> 'message' AS error_message,
       s."rawResponse"::jsonb -> 'error' ->> 'detail' AS error_detail,
       a."gradeParams"::jsonb AS grade_params,
       (SELECT coalesce(jsonb_agg(jsonb_build_object(
                   'answer', c.answer::jsonb, 'params', coalesce(c.params, '{}'),
                   'feedback', c.feedback, 'mark', c.mark::int)), '[]')
        FROM "ResponseAreaCase" c WHERE c."responseAreaId" = a.id) AS cases,
       coalesce(jsonb_object_agg(y.code,
                                 jsonb_build_object('latex', y.symbol, 'aliases', y.aliases))
                FILTER (WHERE y.code IS NOT NULL), '{}') AS symbols
FROM "Submission" s
JOIN "ResponseArea" a ON a.id = s."responseAreaId"
JOIN "EvaluationFunction" f ON f.id = a."evaluationFunctionId"
JOIN "Part" p ON p.id = a."partId"
JOIN "QuestionVersion" v ON v.id = p."questionVersionId"
JOIN "Question" q ON q.id = v."questionId" AND q."publishedVersionId" = v.id
LEFT JOIN "InputSymbol" y ON y."responseAreaId" = a.id
WHERE f.name = :function AND s."createdAt" >= :since
GROUP BY s.id, a.id, a."gradeParams"
ORDER BY random() LIMIT :limit"""


def fetch(function, limit):
    url = make_url(os.environ["DATABASE_URL"]).set(drivername="postgresql+psycopg2")
    values = {"function": function, "limit": limit, "since": date(date.today().year - 1, 6, 1)}
    with create_engine(url).connect() as connection:
        connection.execute(text("SELECT setseed(0.5)"))
        return [dict(row) for row in connection.execute(text(QUERY), values).mappings()]


def payload_of(row, mued):
    params = {**(row["grade_params"] or {}), "symbols": row["symbols"], "cases": row["cases"]}
    if not mued:
        return {"response": row["submission"], "answer": row["answer"], "params": params}
    return {
        "submission": {"type": "OTHER", "content": {"value": row["submission"]}},
        "task": {"title": "Evaluation Task", "referenceSolution": {"value": row["answer"]}},
        "configuration": {"params": params},
    }


def request_validator(path):
    import jsonschema
    import yaml

    components = yaml.load(Path(path).read_text(), yaml.CSafeLoader)["components"]
    schema = {"$ref": "#/components/schemas/EvaluateRequest", "components": components}
    return jsonschema.Draft202012Validator(schema)


async def replay(rows, url, concurrency, validator):
    turn = asyncio.Semaphore(concurrency)

    async def check(session, row):
        payload = payload_of(row, validator is not None)
        if validator:
            validator.validate(payload)
        async with turn, session.post(url, json=payload) as response:
            body = await response.json()
        if "error" in body or response.status != 200:
            return row["error_message"] is not None
        verdict = body[0]["awardedPoints"] == 1 if validator else body["result"]["is_correct"]
        return verdict == row["grade"]

    async with aiohttp.ClientSession(timeout=aiohttp.ClientTimeout(total=60)) as session:
        return sum(await asyncio.gather(*(check(session, row) for row in rows)))


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("--eval_function_name")
    parser.add_argument("--endpoint")
    parser.add_argument("--sql_limit")
    parser.add_argument("--max_concurrency", type=int, default=5)
    parser.add_argument("--mued_schema_path")
    options = parser.parse_args()
    rows = fetch(
        options.eval_function_name, None if options.sql_limit == "all" else options.sql_limit
    )
    validator = options.mued_schema_path and request_validator(options.mued_schema_path)
    began = time.process_time()
    passed = asyncio.run(replay(rows, options.endpoint, options.max_concurrency, validator))
    replay_cpu = time.process_time() - began
    print(json.dumps({"sampled": len(rows), "passed": passed, "replay_cpu": replay_cpu}))


if __name__ == "__main__":
    main()
