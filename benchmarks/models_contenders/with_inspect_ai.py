"""Its mock model, with the display and live logging off. It stores full transcripts."""

import task
from inspect_ai import Task, eval
from inspect_ai.dataset import Sample
from inspect_ai.model import ModelOutput, ModelUsage, get_model
from inspect_ai.scorer import exact


def reply(messages, tools, tool_choice, config):
    output = ModelOutput.from_content("mockllm", task.model(messages[-1].text))
    # Without usage, the mock model would download a tokenizer.
    output.usage = ModelUsage(input_tokens=1, output_tokens=1, total_tokens=2)
    return output


def evaluate():
    samples = [Sample(input=row["prompt"], target=row["answer"]) for row in task.rows()]
    (log,) = eval(
        Task(dataset=samples, scorer=exact()),
        model=get_model("mockllm/model", custom_outputs=reply),
        display="none",
        log_realtime=False,
        ctl_server=False,
    )
    return log.results.scores[0].metrics["mean"].value


task.report(evaluate)
