"""The files that every run ends with."""

from regrade.engine.services import Report
from regrade.reports import data

REPORTS: dict[str, Report] = {data.FILE_NAME: data.write}
