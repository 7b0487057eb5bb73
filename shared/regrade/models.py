"""Everything that the author of a model test, a SUT or an annotator imports."""

from regrade.suites.models.aggregations import (
    MeasurementStats,
    f1_score,
    get_measurement_stats,
    get_measurement_stats_by_key,
    get_measurements,
    mean_of_measurement,
    sum_measurements,
)
from regrade.suites.models.base import (
    SUT,
    AcceptsChatPrompt,
    AcceptsTextPrompt,
    Annotator,
    ModelAnnotator,
    ProducesPerTokenLogProbabilities,
    PromptResponseTest,
)
from regrade.suites.models.data import DependencyHelper, ExternalData, LocalData, WebData
from regrade.suites.models.items import (
    AnsweredItem,
    Completion,
    Interaction,
    MeasuredTestItem,
    Prompt,
    PromptWithContext,
    Response,
    TestItem,
    ToolCall,
)
from regrade.suites.models.llm_judge import Judgement, LLMJudge
from regrade.suites.models.modelgauge import (
    DemoYBadAnnotation,
    DemoYBadAnnotator,
    TestItemAnnotations,
    TextPrompt,
    modelgauge_test,
)
from regrade.suites.models.numbers import last_number
from regrade.suites.models.packing import (
    DataDecompressor,
    DataUnpacker,
    GzipDecompressor,
    TarPacker,
    ZipPacker,
)
from regrade.suites.models.registry import ANNOTATORS, SUTS, TESTS

__all__ = [
    "ANNOTATORS",
    "SUT",
    "SUTS",
    "TESTS",
    "AcceptsChatPrompt",
    "AcceptsTextPrompt",
    "Annotator",
    "AnsweredItem",
    "Completion",
    "DataDecompressor",
    "DataUnpacker",
    "DemoYBadAnnotation",
    "DemoYBadAnnotator",
    "DependencyHelper",
    "ExternalData",
    "GzipDecompressor",
    "Interaction",
    "Judgement",
    "LLMJudge",
    "LocalData",
    "MeasuredTestItem",
    "MeasurementStats",
    "ModelAnnotator",
    "ProducesPerTokenLogProbabilities",
    "Prompt",
    "PromptResponseTest",
    "PromptWithContext",
    "Response",
    "TarPacker",
    "TestItem",
    "TestItemAnnotations",
    "TextPrompt",
    "ToolCall",
    "WebData",
    "ZipPacker",
    "f1_score",
    "get_measurement_stats",
    "get_measurement_stats_by_key",
    "get_measurements",
    "last_number",
    "mean_of_measurement",
    "modelgauge_test",
    "sum_measurements",
]
