"""As `modelgauge run-test` does by default: an empty cache, and the record saved at the end."""

from pathlib import Path

import task
from modelgauge.aggregations import mean_of_measurement
from modelgauge.base_test import PromptResponseTest
from modelgauge.prompt import TextPrompt
from modelgauge.simple_test_runner import run_prompt_response_test
from modelgauge.single_turn_prompt_response import PromptWithContext, TestItem
from modelgauge.sut import PromptResponseSUT, SUTCompletion, SUTResponse
from modelgauge.sut_capabilities import AcceptsTextPrompt
from modelgauge.sut_decorator import modelgauge_sut
from modelgauge.test_decorator import modelgauge_test
from pydantic import BaseModel


class Text(BaseModel):
    text: str


@modelgauge_sut(capabilities=[AcceptsTextPrompt])
class Adder(PromptResponseSUT[Text, Text]):
    def translate_text_prompt(self, prompt):
        return Text(text=prompt.text)

    def evaluate(self, request):
        return Text(text=task.model(request.text))

    def translate_response(self, request, response):
        return SUTResponse(completions=[SUTCompletion(text=response.text)])


@modelgauge_test(requires_sut_capabilities=[AcceptsTextPrompt])
class Sums(PromptResponseTest):
    def get_dependencies(self):
        return {}

    def get_annotators(self):
        return {}

    def make_test_items(self, dependency_helper):
        prompts = (
            PromptWithContext(
                prompt=TextPrompt(text=row["prompt"]), source_id=None, context=row["answer"]
            )
            for row in task.rows()
        )
        return [TestItem(prompts=[prompt]) for prompt in prompts]

    def measure_quality(self, item):
        (only,) = item.interactions
        return {"right": float(only.response.completions[0].completion.text == only.prompt.context)}

    def aggregate_measurements(self, items):
        return Text(text=str(mean_of_measurement("right", items)))


def evaluate():
    record = run_prompt_response_test(
        Sums("sums"), Adder("adder"), "data", disable_progress_bar=True
    )
    Path("record.json").write_text(record.model_dump_json(indent=4))
    return float(record.result.data["text"])


task.report(evaluate)
