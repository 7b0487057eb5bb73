"""Sampling from a real PostgreSQL."""

import json
import os
import re
import shutil
import socket
import ssl
import subprocess
from pathlib import Path
from urllib.parse import quote

import pytest

from regrade import wiring
from regrade.backends.embedded.store import SqliteStore
from regrade.errors import StorageError
from regrade.inputs import jsontext
from regrade.suites.replay.sources import database as database_history
from regrade.suites.replay.sources.address import database_url
from regrade.suites.replay.sources.areas import sql_array
from tests.replay.sources.conftest import FUNCTION, draw
from tests.support import postgres as pg


def exclude(ids, function="compareExpressions"):
    wiring.local().services.store.amend_ledger("exclusions", function, {each: {} for each in ids})


def test_a_seed_keeps_its_sample_when_the_plan_changes(sql, export):
    before = export()
    for setting in ("enable_bitmapscan", "enable_indexscan", "enable_hashagg"):
        sql(f"ALTER DATABASE {sql.database} SET {setting} = off")
    sql('UPDATE "Submission" SET grade = grade WHERE id::text < :half', half="8")
    assert export() == before
    assert len(before.keys() & export("--seed", "0.5").keys()) < 60


def test_a_seed_keeps_its_sample_when_other_rows_come_and_go(sql, export):
    before = list(export())
    exclude(before[:20])
    sql('DELETE FROM "Submission" WHERE id::text < :q AND id::text <> ALL(:ids)', q="4", ids=before)
    after = export()
    assert (len(after), after.keys() & set(before)) == (200, set(before[20:]))


def test_a_malformed_exclusion_breaks_nothing(sql, export):
    before = list(export())
    exclude(["abc-123", "'); DROP TABLE", before[0].upper()])
    assert export().keys() & set(before) == set(before[1:])


def test_text_ids_are_sampled_and_excluded_in_any_case(sql, export):
    for table in ("Submission", "ResponseAreaCase", "InputSymbol"):
        sql(f'ALTER TABLE "{table}" DROP CONSTRAINT "{table}_responseAreaId_fkey"')
        sql(f'ALTER TABLE "{table}" ALTER "responseAreaId" TYPE text')
    sql('ALTER TABLE "Submission" ALTER id TYPE text USING upper(id::text)')
    before = list(export())
    exclude([before[0].lower(), before[1]])
    assert export().keys() & set(before) == set(before[2:])


def test_any_text_survives_in_an_array(sql):
    odd = ["", "NULL", " a ", "a,b", "{a}", 'a"b', "a\\", '\\"', "a\nb", "é'%s:x"]
    for items in (odd, []):
        assert sql("SELECT CAST(:items AS text[])", items=sql_array(items)) == [[items]]


def test_a_failed_exclusion_lookup_is_never_ignored(sql, cli, grader, monkeypatch):
    def unreadable(*_):
        raise StorageError("The exclusions are unreadable.")

    monkeypatch.setattr(SqliteStore, "ledger", unreadable)
    done = cli("run", "--endpoint", grader.url, *FUNCTION)
    assert (done.code, done.report["error"]) == (3, "The exclusions are unreadable.")


def test_ungraded_and_earlier_rows_are_not_sampled(sql, export):
    sql('UPDATE "Submission" SET grade = NULL WHERE grade = 1')
    sql("""UPDATE "Submission" SET "createdAt" = '2001-03-04' WHERE id::text < '8'""")
    recent = export("--sql_limit", "all")
    assert {row["grade"] for row in recent.values()} == {0}
    assert min(recent) > "8"
    assert min(export("--sql_limit", "all", "--since", "4 March 2001")) < "8"
    assert min(export("--sql_limit", "all", "--since", "2001-03-04T00:00:01Z")) > "8"


def param_sets(rows):
    return {json.dumps(row["grade_params"], sort_keys=True) for row in rows.values()}


def test_grade_params_json_matches_whole_values(sql, export, cli):
    assert param_sets(export("--grade_params_json", '{ "rtol":0.010, "strict_syntax":true}')) == {
        '{"rtol": 0.01, "strict_syntax": true}'
    }
    for no_match in ('{"rtol": 0.01}', '{"strict_syntax": 0}'):
        assert cli("export", *FUNCTION, "--grade_params_json", no_match).code == 3


def test_excluding_by_parameter_keeps_areas_that_lack_it(sql, export):
    flags = [f"--exclude_grade_param=comparison={each}" for each in ("expression", "dimensions")]
    source = ("--source_eval_function_name", "comparePhysicalQuantities")
    rows = export(*source, *flags, "--exclude_grade_param", "strict_syntax=false")
    assert param_sets(rows) == {'{"comparison": "buckinghamPi"}', '{"comparison": null}'}


def test_another_functions_history_brings_its_exclusions(sql, export, cli, grader):
    exclude(list(export("--sql_limit", "all"))[5:])
    source = ("--source_eval_function_name", "compareExpressions")
    report = cli("run", "--endpoint", grader.url, "--eval_function_name", "new", *source).report
    assert (report["sampled"], report["eval_function_name"]) == (5, "new")


def test_a_misspelt_function_is_refused_with_the_nearest_names(sql, cli, grader):
    done = cli("run", "--endpoint", grader.url, "--eval_function_name", "CompareExpresions")
    assert (done.code, done.report["status"]) == (2, "failed")
    assert "did you mean compareExpressions" in done.err
    assert cli("runs", "--json").json == []


def test_nothing_sampled_is_not_green(sql, cli, grader):
    flags = ("--since", "2999-01-01", "--pass_threshold", 0)
    done = cli("run", "--endpoint", grader.url, *FUNCTION, *flags)
    assert (done.code, done.report["status"]) == (3, "failed")


def test_stored_values_arrive_exactly_whatever_the_column_types(sql, export):
    first, second, third = list(export())[:3]
    sql("""ALTER TABLE "Submission" ALTER answer TYPE text, ALTER grade TYPE numeric""")
    change = 'UPDATE "Submission" SET submission = :r, answer = :a, grade = 0.5 WHERE id = :id'
    sql(change, id=first, r="1.10", a=json.dumps(json.dumps('3" pipe')))
    sql(change, id=second, r=json.dumps('"x"'), a="[1.0, 123456789012345678901234567890]")
    sql(change, id=third, r=None, a=None)
    rows = export()
    assert '"response":1.10,"answer":"3\\" pipe","grade":0.5' in Path("history.jsonl").read_text()
    assert rows[second]["response"] == '"x"'
    assert json.dumps(rows[second]["answer"]) == "[1.0, 123456789012345678901234567890]"
    assert (rows[third]["response"], rows[third]["answer"]) == (None, None)
    sql("""ALTER TABLE "Submission" ALTER submission TYPE text""")
    assert export()[first]["response"] == "1.10"


def test_no_connection_is_open_while_the_grader_works(sql, cli, grader):
    accept, open_connections = grader.answer, []

    def answer(payload):
        if len(grader.bodies) % 400 == 1:
            busy = "application_name = 'regrade' AND state <> 'idle'"
            open_connections.extend(sql(f"SELECT pid FROM pg_stat_activity WHERE {busy}"))
        return accept(payload)

    grader.answer = answer
    assert cli("run", "--endpoint", grader.url, *FUNCTION, "--sql_limit", "all").code == 0
    assert open_connections == []


def test_a_database_that_drops_mid_sample_loses_nothing(sql, cli, grader, export, monkeypatch):
    everything = len(export("--sql_limit", "all"))
    with monkeypatch.context() as patch:
        drop = "SELECT pg_terminate_backend(pid, 5000) FROM pg_stat_activity"
        compact = database_history._compact

        def dropping(stored):
            patch.setattr(database_history, "_compact", compact)
            sql(f"{drop} WHERE application_name = 'regrade'")
            return compact(stored)

        patch.setattr("regrade.suites.replay.sources.connection.ROWS_PER_FETCH", 3)
        patch.setattr(database_history, "_compact", dropping)
        done = cli("run", "--endpoint", grader.url, *FUNCTION, "--sql_limit", "all")
    assert (done.code, grader.bodies) == (3, [])
    assert "Cannot read the database" in done.out
    assert cli("resume", "--endpoint", grader.url).report["passed"] == everything


ONE_ROW = "SELECT 1 AS id, 'x' AS response, 'x' AS answer, true AS grade"


def test_a_querys_columns_are_named_as_freely_as_a_files(query, grader):
    done = query(f"""{ONE_ROW}, '{{"rtol": 1}}' AS "gradeParams", 'other' AS submission""")
    assert (done.code, grader.payloads[0]["params"]["rtol"]) == (0, 1)


def test_the_users_own_query_is_replayed(query, grader):
    done = query("""
        -- 100% of :everything
        SELECT n AS id, n % 3 AS response, '2'::jsonb AS answer, (n % 3 = 2)::int AS grade,
               '{"rtol": 0.10}' AS grade_params, 'area ' || n % 2 AS area
        FROM generate_series(1, 6000) n;
        """, "--sql_limit", 5500)  # fmt: skip
    assert (done.code, done.report["passed"], len(grader.bodies)) == (0, 5500, 3)
    assert b'"answer":2,"params":{"cases":[],"rtol":0.10,' in grader.bodies[0]


@pytest.mark.parametrize(
    ("text", "named"),
    [
        (f"{ONE_ROW}, wipe()", "read-only"),
        (f"{ONE_ROW}) q; COMMIT; SELECT * FROM (SELECT wipe()", "multi-query"),
        ("SELECT 1 AS id, 2 AS answer, 3 AS grade", "no column 'response'"),
        ("SELECT nonsense", "nonsense"),
    ],
)
def test_a_query_can_only_read(query, sql, text, named):
    sql(
        "CREATE FUNCTION wipe() RETURNS int LANGUAGE sql"
        ' AS $$ DELETE FROM "Submission"; SELECT 1 $$'
    )
    done = query(text)
    assert (done.code, named in done.err) == (2, True), done.err
    assert sql('SELECT count(*) FROM "Submission"') == [[5000]]


def test_a_slow_statement_is_cut_off(query, monkeypatch):
    monkeypatch.setenv("DB_STATEMENT_TIMEOUT", "0.5")
    done = query(f"{ONE_ROW}, pg_sleep(60)")
    assert (done.code, "statement timeout" in done.out) == (3, True)


def test_an_unreachable_database_is_no_verdict(cli, grader, monkeypatch):
    monkeypatch.setenv("DATABASE_URL", f"postgres://u:hunter22@127.0.0.1:{pg.closed_port()}/d")
    done = cli("run", "--endpoint", grader.url, *FUNCTION)
    assert (done.code, "Connection refused" in done.out) == (3, True)
    assert "hunter22" not in done.out + done.err


def test_a_port_that_never_answers_does_not_get_a_statements_time(cli, grader, monkeypatch):
    monkeypatch.setattr("regrade.suites.replay.sources.connection.LOGIN_SECONDS", 0.1)
    with socket.create_server(("127.0.0.1", 0)) as silent:
        monkeypatch.setenv("DATABASE_URL", f"postgres://u@127.0.0.1:{silent.getsockname()[1]}/d")
        done = cli("run", "--endpoint", grader.url, *FUNCTION)
    assert (done.code, "timed out" in done.out) == (3, True)


def test_a_statement_may_take_longer_than_logging_in(query, monkeypatch):
    monkeypatch.setattr("regrade.suites.replay.sources.connection.LOGIN_SECONDS", 1.0)
    assert query(f"{ONE_ROW}, pg_sleep(1.1)").code == 0


PASSWORD = "p%41@ss:/ word#"


@pytest.fixture(scope="module")
def guarded():
    """A server that wants TLS and a password."""
    with pg.postgres() as server:
        data = server.folder / "data"
        request = ["openssl", "req", "-x509", "-nodes", "-newkey", "ec", "-subj", "/CN=test"]
        request += ["-pkeyopt", "ec_paramgen_curve:P-256", "-addext", "subjectAltName=IP:127.0.0.1"]
        # The authority says nothing of its key's use, as those of older tools do not.
        signed = ["-CA", data / "root.crt", "-CAkey", data / "root.key", "-subj", "/CN=server"]
        for name, more in (("root", []), ("other", []), ("server", signed)):
            files = ["-keyout", data / f"{name}.key", "-out", data / f"{name}.crt"]
            subprocess.run([*request, *more, *files], check=True, capture_output=True)
        if os.geteuid() == 0:
            shutil.chown(data / "server.key", "postgres")
        server.sql("postgres", f"CREATE ROLE reader LOGIN PASSWORD '{PASSWORD}'")
        server.sql("postgres", "ALTER SYSTEM SET ssl = on")
        (data / "pg_hba.conf").write_text("hostssl all reader 127.0.0.1/32 scram-sha-256\n")
        server.run("pg_ctl", "-l", server.folder / "log", "-w", "restart")
        yield server


@pytest.mark.parametrize(
    ("settings", "code", "named"),
    [
        ({}, 0, ""),
        ({"DB_SSLMODE": "require"}, 0, ""),
        ({"DB_SSLMODE": "verify-full", "DB_SSLROOTCERT": "root.crt"}, 0, ""),
        ({"DB_SSLMODE": "verify-ca", "PGSSLROOTCERT": "root.crt", "DB_HOST": "localhost"}, 0, ""),
        ({"DB_SSLROOTCERT": "root.crt", "DB_HOST": "localhost"}, 3, "CERTIFICATE_VERIFY_FAILED"),
        ({"DB_SSLMODE": "require", "DB_SSLROOTCERT": "other.crt"}, 3, "CERTIFICATE_VERIFY_FAILED"),
        ({"DB_SSLMODE": "verify-full"}, 3, "CERTIFICATE_VERIFY_FAILED"),
        ({"DB_SSLMODE": "disable"}, 2, "no encryption"),
        ({"DB_SSLMODE": "yes"}, 2, "sslmode"),
        ({"DB_PASSWORD": "wrong"}, 2, "password authentication failed"),
        ({"DB_PORT": "five"}, 2, "DB_PORT"),
    ],
)
def test_logging_in(guarded, cli, monkeypatch, settings, code, named):
    login = {"DB_USER": "reader", "DB_PASSWORD": PASSWORD, "DB_NAME": "postgres"}
    for name, value in {
        **login,
        "DB_HOST": "127.0.0.1",
        "DB_PORT": guarded.port,
        **settings,
    }.items():
        is_file = str(value).endswith(".crt")
        monkeypatch.setenv(name, str(guarded.folder / "data" / value if is_file else value))
    Path("query.sql").write_text(ONE_ROW)
    done = cli("export", *FUNCTION, "--query_file", "query.sql")
    assert (done.code, named in done.err) == (code, True), done.err


def log_in(guarded, cli, monkeypatch, options):
    address = f"reader:{quote(PASSWORD, safe='')}@127.0.0.1:{guarded.port}/postgres"
    monkeypatch.setenv("DATABASE_URL", f"postgresql://{address}?{options}")
    Path("query.sql").write_text(ONE_ROW)
    return cli("export", *FUNCTION, "--query_file", "query.sql")


def test_a_private_authority_needs_no_key_identifiers(guarded, cli, monkeypatch):
    usual = ssl.create_default_context

    def as_in_python_3_13(**options):
        context = usual(**options)
        context.verify_flags |= ssl.VERIFY_X509_STRICT
        return context

    monkeypatch.setattr(ssl, "create_default_context", as_in_python_3_13)
    done = log_in(guarded, cli, monkeypatch, f"sslrootcert={guarded.folder}/data/root.crt")
    assert done.code == 0, done.err


def test_ssl_true_wins_over_a_variable(guarded, cli, monkeypatch):
    monkeypatch.setenv("PGSSLMODE", "disable")
    assert log_in(guarded, cli, monkeypatch, "ssl=true").code == 0
    monkeypatch.setenv("PGSSLMODE", "require")
    assert "no encryption" in log_in(guarded, cli, monkeypatch, "ssl=false").err


def add_options(monkeypatch, options):
    monkeypatch.setenv("DATABASE_URL", f"{os.environ['DATABASE_URL']}?{options}")


@pytest.mark.parametrize(
    "options",
    [
        "options=-c search_path=term2",
        "options=-csearch_path%3Dterm2",
        "schema=term2&pgbouncer=true",
    ],
)
def test_the_schema_in_the_url_is_the_one_read(query, sql, grader, monkeypatch, options):
    sql(f"CREATE SCHEMA term2; CREATE TABLE attempt AS {ONE_ROW}")
    sql(f"CREATE TABLE term2.attempt AS {ONE_ROW.replace('x', 'new')}")
    add_options(monkeypatch, options)
    assert (query("SELECT * FROM attempt").code, grader.payloads[0]["response"]) == (0, "new")


def test_the_login_may_stand_in_the_options(query, sql, grader, postgres, monkeypatch):
    login = f"host=127.0.0.1&port={postgres.port}&user=postgres&dbname={sql.database}"
    monkeypatch.setenv("DATABASE_URL", f"postgresql:///other?{login}&application_name=nightly")
    where = "current_database() || ' ' || current_setting('application_name')"
    query(f"SELECT 1 AS id, {where} AS response, 'x' AS answer, 0 AS grade")
    assert grader.payloads[0]["response"] == f"{sql.database} nightly"


@pytest.mark.parametrize(
    ("options", "code", "named"),
    [
        ("ssl=true", 3, "refuses SSL"),
        ("ssl=true&sslmode=disable", 2, "disagree"),
        ("ssl=verify", 2, "true or false"),
        ("channel_binding=require", 2, "cannot obey 'channel_binding'"),
        ("sslcrl=revoked.pem", 2, "cannot obey 'sslcrl'"),
        ("sslmode=require&sslmode=disable", 2, "given twice"),
        ("options=-c statement_timeout=5", 2, "DB_STATEMENT_TIMEOUT"),
        ("connect_timeout=soon", 2, "whole numbers"),
    ],
)
def test_an_option_is_never_ignored(query, monkeypatch, options, code, named):
    add_options(monkeypatch, options)
    done = query(ONE_ROW)
    assert (done.code, named in done.out + done.err) == (code, True), done


@pytest.mark.parametrize(
    "address",
    [
        "u:hunter@sesame/open@127.0.0.1:{port}/d",
        "u:hunter@sesame@127.0.0.1:{port}/d",
        "u:hunter@sesame?open=1@127.0.0.1:{port}/d",
        "u:hunter/sesame#open@127.0.0.1:{port}/d",
        "u:hunter",
        "u@127.0.0.1:{port}/d?password=hunter@sesame",
        "u@127.0.0.1:{port}/d?password=hunter&sesame=open",
    ],
)
def test_no_part_of_a_password_is_shown(cli, grader, monkeypatch, address):
    monkeypatch.setenv("DATABASE_URL", "postgres://" + address.format(port=pg.closed_port()))
    done = cli("run", "--endpoint", grader.url, *FUNCTION)
    assert done.code in (2, 3)
    assert not re.search("hunter|sesame", done.out + done.err + json.dumps(done.report))


@pytest.mark.parametrize(
    "ending", ["; -- this year only", " -- a; b", ";\n/* a\n b */ ;\n", " WHERE '; -- a' > $$;$$"]
)
def test_a_query_may_end_in_a_comment(query, ending):
    assert query(ONE_ROW + ending).report["passed"] == 1


def test_two_columns_of_one_name_are_refused_if_they_are_read(query):
    done = query(f"{ONE_ROW}, 'y' AS answer")
    assert (done.code, "two columns called 'answer'" in done.err) == (2, True)
    assert query(f"{ONE_ROW}, 1 AS q, 2 AS q, 'a' AS title, 'b' AS title").code == 0


@pytest.mark.parametrize(("unwanted", "areas"), [([], 70), (["rare=false"], 10)])
def test_a_query_gives_the_sample_that_its_export_does(sql, export, monkeypatch, unwanted, areas):
    monkeypatch.setattr("regrade.suites.replay.sources.query.SPARE_ROWS", 5)
    Path("query.sql").write_text("""
        SELECT n AS id, n AS response, 1 AS answer, 0 AS grade, 'q' || n % 70 AS area,
               json_build_object('rare', n % 7 = 0) AS params, ARRAY['{}'::json] AS cases
        FROM generate_series(1, 700) n""")
    export("--query_file", "query.sql", "--sql_limit", "all", "--output", "history.jsonl")
    flags = {"sql_limit": 20, "seed": 0.5, "exclude_grade_param": unwanted}
    sample = draw(query_file="query.sql", **flags)
    assert sample == draw(from_file="history.jsonl", **flags)
    assert (len(sample.ids), sample.notes["areas"]) == (20, areas)


def test_a_small_sample_does_not_fetch_all_of_a_query(sql, monkeypatch):
    parsed, items = [], jsontext.items
    monkeypatch.setattr(jsontext, "items", lambda line: parsed.append(line) or items(line))
    Path("query.sql").write_text(f"{ONE_ROW.replace('1', 'n')} FROM generate_series(1, 20000) n")
    assert len(draw(query_file="query.sql", sql_limit=10).ids) == 10
    assert len(parsed) < 5000


def test_an_empty_port_is_the_usual_one():
    assert (
        database_url({"DB_HOST": "h", "DB_NAME": "n", "DB_USER": "u", "DB_PORT": ""}).port == 5432
    )
