"""What OpenAI's reasoning models refuse, in the shape that they refuse it."""

import pytest

from tests.models.support import echo, write_rows


def reasoning_model(payload):
    def refusal(param, code):
        error = {"message": "No.", "type": "invalid_request_error", "param": param, "code": code}
        return 400, {"error": error}

    if "max_tokens" in payload:
        return refusal("max_tokens", "unsupported_parameter")
    if payload.get("temperature", 1) != 1:
        return refusal("temperature", "unsupported_value")
    return echo(payload)


@pytest.fixture
def evaluate(cli, serve):
    def run(*flags):
        server, rows = serve(reasoning_model), write_rows(zip("abc", "abc", strict=True))
        where = ("--sut", "openai:m", "--base_url", server.url, "--max_concurrency", 1)
        return cli("eval", "--dataset", rows, *where, *flags), server

    return run


def test_max_tokens_goes_by_its_new_name_after_one_refusal(evaluate):
    done, server = evaluate("--max_tokens", 50, "--param", "temperature=null")
    assert (done.code, done.report["passed"]) == (0, 3)
    assert [each.get("max_completion_tokens") for each in server.payloads] == [None, 50, 50, 50]


def test_a_refused_temperature_is_named_with_its_remedy(evaluate):
    done, _ = evaluate()
    assert (done.code, done.report["errored"]) == (3, 3)
    assert "--param temperature=null" in done.out
