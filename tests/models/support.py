import json
import textwrap
from pathlib import Path

from regrade import wiring

COUNTING = """
class Counting(PromptResponseTest):
    def make_test_items(self, helper):
        return [TestItem([PromptWithContext(Prompt(str(n)), n)], id=str(n)) for n in range(4)]

    def measure_quality(self, item):
        return {"score": item.interactions[0].prompt.context}
"""


def completion(*texts, finish_reason="stop", usage=True):
    """A reply as OpenAI's API gives it."""
    choices = [
        {"index": n, "finish_reason": finish_reason, "message": {"role": "assistant", "content": t}}
        for n, t in enumerate(texts)
    ]
    tokens = {"prompt_tokens": 7, "completion_tokens": 2, "total_tokens": 9} if usage else None
    return 200, {"object": "chat.completion", "choices": choices, "usage": tokens}


def asked(payload):
    return payload["messages"][-1]["content"]


def echo(payload):
    return completion(asked(payload))


def write_rows(rows, name="rows.jsonl"):
    """Each row is a dict, or a prompt and its answer."""
    rows = [row if isinstance(row, dict) else {"prompt": row[0], "answer": row[1]} for row in rows]
    Path(name).write_text("".join(json.dumps(row) + "\n" for row in rows))
    return name


def write_plugin(code, name="mine.py"):
    Path(name).write_text("from regrade.models import *\n" + textwrap.dedent(code))
    return name


def outcomes(report):
    store = wiring.local().services.store
    commits = store.commits(report["run_id"])
    return [o for commit in commits for result in commit.results for o in result.outcomes]


def only_sut(report):
    (figures,) = report["suts"].values()
    return figures
