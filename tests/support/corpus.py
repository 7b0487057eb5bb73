"""The recorded replies of two versions of a real grader, as history and as an endpoint."""

import json
import uuid

from tests.support.graders import request_parts

FUNCTION = "recordedExpressions"


def area_id(number):
    """Area 68 is 00000000-0000-4000-8000-000000000068."""
    return f"00000000-0000-4000-8000-{number:012d}"


class Corpus:
    def __init__(self, folder):
        def read(name):
            return [json.loads(line) for line in (folder / name).read_text().splitlines()]

        self.areas = {area["area"]: area for area in read("areas.jsonl")}
        self.replies = read("replies.jsonl")
        self._by_request = {}
        for reply in self.replies:
            area = self.areas[reply["area"]]
            params = {**area["grade_params"], "symbols": area["symbols"], "cases": area["cases"]}
            self._by_request[_key(reply["response"], area["answer"], params)] = reply

    def recorded(self, payload):
        """The corpus entry for a request; a KeyError if it was altered on the way."""
        return self._by_request[_key(*request_parts(payload))]

    def answers(self, version):
        """For `grader_server`: the `old` or the `new` grader."""

        def answer(payload):
            entry = self.recorded(payload)
            if "submission" in payload and version == "old":
                return _as_mued(entry["old"]["body"])
            reply = entry["new_mued" if "submission" in payload else version]
            return reply["status"], reply["body"]

        return answer

    def rows(self):
        """The old grader's verdicts, with the columns of `--from_file`."""
        for number, reply in enumerate(self.replies):
            area, body = self.areas[reply["area"]], reply["old"]["body"]
            result = body.get("result", {})
            yield {
                "id": str(uuid.uuid5(uuid.NAMESPACE_OID, str(number))),
                "area": area_id(reply["area"]),
                "response": reply["response"],
                "grade": int(result.get("is_correct", False)),
                "feedback": result.get("feedback"),
                "raw_response": body,
                **{name: area[name] for name in ("answer", "grade_params", "symbols", "cases")},
            }

    def load(self, postgres):
        """A new database with the corpus as the history of `FUNCTION`."""
        database = postgres.history(1)
        areas = [{**area, "area": area_id(number)} for number, area in self.areas.items()]
        with postgres.connect(database) as db:
            db.run('INSERT INTO "EvaluationFunction" VALUES (gen_random_uuid(), :n)', n=FUNCTION)
            db.run(_INSERT_AREAS, areas=json.dumps(areas), name=FUNCTION)
            db.run(_INSERT_SUBMISSIONS, rows=json.dumps(list(self.rows())))
        return database


def _key(response, answer, params):
    cases = sorted(json.dumps(case, sort_keys=True) for case in params["cases"])
    return json.dumps([response, answer, {**params, "cases": cases}], sort_keys=True)


def _as_mued(body):
    if "error" in body:
        message = body["error"].get("detail") or body["error"]["message"]
        return 500, {"title": "Internal server error", "message": message, "code": "INTERNAL_ERROR"}
    result = body["result"]
    return 200, [{"awardedPoints": int(result["is_correct"]), "message": result.get("feedback")}]


_INSERT_AREAS = """
WITH given AS (
    SELECT (a->>'area')::uuid AS id, a FROM jsonb_array_elements(CAST(:areas AS jsonb)) a),
areas AS (
    INSERT INTO "ResponseArea"
    SELECT id, md5('part:1')::uuid, (SELECT id FROM "EvaluationFunction" WHERE name = :name),
           a->'grade_params' FROM given),
cases AS (
    INSERT INTO "ResponseAreaCase"
    SELECT gen_random_uuid(), id, c->'answer', c->'params', c->>'feedback', (c->>'mark')::float8
    FROM given, jsonb_array_elements(a->'cases') c)
INSERT INTO "InputSymbol"
SELECT gen_random_uuid(), id, s.key, s.value->>'latex',
       ARRAY(SELECT jsonb_array_elements_text(s.value->'aliases'))
FROM given, jsonb_each(a->'symbols') s"""

_INSERT_SUBMISSIONS = """
INSERT INTO "Submission"
SELECT (r->>'id')::uuid, (r->>'area')::uuid, now(), r->'response', r->'answer',
       (r->>'grade')::float8, r->>'feedback', r->'raw_response'
FROM jsonb_array_elements(CAST(:rows AS jsonb)) r"""
