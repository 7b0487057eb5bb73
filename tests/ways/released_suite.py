"""The suite that the manual of regrade 0.1 shows. Programs that follow it must keep working."""

import json
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Annotated

from regrade.engine.http import JSON_HEADERS
from regrade.engine.model import Finding, Job, Outcome, Record
from regrade.engine.settings import Settings, about
from regrade.engine.suite import Reply, Suite
from regrade.inputs.tables import read_rows


class GlossarySettings(Settings, kw_only=True):
    glossary: Annotated[str, about("CSV with the columns term and translation")]


class GlossarySuite(Suite[GlossarySettings]):
    """Check a translation service against a glossary."""

    name = subject = "glossary"
    settings_type = GlossarySettings
    local_only = "it reads a local file"

    def sample(self, sampling):
        for row in read_rows(Path(self.settings.glossary), ["term", "translation"]):
            term = row.values["term"]
            yield Job({"text": term}, [Record(term, row.values["translation"])])

    @asynccontextmanager
    async def connect(self, access, http):
        yield Translator(access["target"], http)


class Translator:
    def __init__(self, endpoint, http):
        self.url, self.headers, self.http = endpoint.url, JSON_HEADERS | endpoint.headers, http

    async def call(self, job):
        body = json.dumps(job.request).encode()
        response = await self.http.request("POST", self.url, body, self.headers)
        return Reply(response.json()["translation"], response.ms)

    def judge(self, job, record, reply):
        if reply == record.expected:
            return Outcome("passed")
        return Outcome("failed", (Finding("errors", "Wrong term", f"Got {reply!r}."),))
