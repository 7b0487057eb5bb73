"""The files that every run ends with."""

from regrade.engine.services import Report
from regrade.reports import data, junit, markdown, page

REPORTS: dict[str, Report] = {
    page.FILE_NAME: page.write,
    junit.FILE_NAME: junit.write,
    markdown.FILE_NAME: markdown.write,
    data.FILE_NAME: data.write,
}
