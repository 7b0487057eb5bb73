"""Rows from the user's own SQL."""

from collections.abc import Iterator, Mapping

from sqlalchemy import text

from regrade.errors import UsageError
from regrade.inputs import jsontext
from regrade.inputs.tables import Row, renamer
from regrade.suites.replay.sources.connection import snapshot
from regrade.suites.replay.sources.rows import ALIASES, OPTIONAL, REQUIRED

# The query travels as a value and is opened by the server. So `%` and `:` in it need no escaping,
# and a second statement, which could end the read-only transaction, is refused.
_OPEN = """
DO $$ DECLARE history refcursor := 'history';
BEGIN OPEN history NO SCROLL FOR EXECUTE current_setting('regrade.query'); END $$"""


def query_rows(query: str, env: Mapping[str, str]) -> Iterator[Row]:
    wrapped = f"SELECT to_json(q)::text FROM (\n{query.strip().rstrip(';')}\n) q"
    rename = renamer((*REQUIRED, *OPTIONAL), ALIASES)
    with snapshot(env) as connection:
        connection.execute(text("SELECT set_config('regrade.query', :q, true)"), {"q": wrapped})
        connection.execute(text(_OPEN))
        number = 0
        while lines := connection.scalars(text("FETCH 5000 FROM history")).all():
            for line in lines:
                number += 1
                row = jsontext.parse_exact(line)
                values = dict(zip(rename(tuple(row)), row.values(), strict=True))
                if missing := [name for name in REQUIRED if name not in values]:
                    raise UsageError(f"The query has no column {missing[0]!r}: {', '.join(values)}")
                yield Row(f"row {number} of the query", values)
