"""Sixteen at a time, its cheapest setting. It stores nothing."""

import task
from pydantic_evals import Case, Dataset
from pydantic_evals.evaluators import EqualsExpected


async def model(prompt):
    return task.model(prompt)


def evaluate():
    cases = [Case(inputs=row["prompt"], expected_output=row["answer"]) for row in task.rows()]
    dataset = Dataset(name="sums", cases=cases, evaluators=[EqualsExpected()])
    return dataset.evaluate_sync(model, max_concurrency=16, progress=False).averages().assertions


task.report(evaluate)
