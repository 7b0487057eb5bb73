"""Saves each kind of store as text, and puts it back. Nothing here uses regrade."""

import base64
import json
import shutil
import sqlite3
from contextlib import closing
from datetime import datetime
from pathlib import Path
from urllib.parse import quote

import requests

FIXTURES = Path(__file__).parent / "fixtures"
# Made from the store whenever they are wanted, and far larger than all the rest.
PAGES = "report.html"


def save_json(path, value):
    path.write_text(json.dumps(value, indent=1, ensure_ascii=False) + "\n")


def save_home(home, folder):
    left_out = shutil.ignore_patterns("regrade.sqlite*", "*.lock", ".gitignore", PAGES)
    shutil.copytree(home, folder / "home", ignore=left_out)
    with closing(sqlite3.connect(home / "regrade.sqlite")) as db:
        (version,) = db.execute("PRAGMA user_version").fetchone()
        lines = ["PRAGMA journal_mode = WAL;", f"PRAGMA user_version = {version};"]
        schema = db.execute("SELECT type, name, sql FROM sqlite_schema WHERE sql NOT NULL")
        for kind, name, sql in schema.fetchall():
            lines.append(f"{sql};")
            if kind == "table":
                for row in db.execute(f"SELECT * FROM {name}"):
                    lines.append(f"INSERT INTO {name} VALUES ({', '.join(map(_literal, row))});")
    (folder / "regrade.sql").write_text("\n".join(lines) + "\n")


def _literal(value):
    """Unlike SQLite's own dump, this leaves the JSON in a blob readable."""
    if isinstance(value, bytes):
        return f"CAST({_literal(value.decode())} AS BLOB)"
    if isinstance(value, str):
        return "'" + value.replace("'", "''") + "'"
    return repr(value)


def restore_home(folder, home):
    shutil.copytree(folder / "home", home)
    with closing(sqlite3.connect(home / "regrade.sqlite")) as db:
        db.executescript("PRAGMA synchronous = OFF;" + (folder / "regrade.sql").read_text())


def save_firestore(client, folder):
    """One document a line."""
    lines = [
        json.dumps([path, fields], default=_tagged, ensure_ascii=False, sort_keys=True) + "\n"
        for path, fields in _documents(client)
    ]
    (folder / "firestore.jsonl").write_text("".join(lines))


def _documents(parent):
    for collection in parent.collections():
        for reference in collection.list_documents():
            snapshot = reference.get()
            if snapshot.exists:
                yield reference.path, snapshot.to_dict()
            yield from _documents(reference)


def _tagged(value):
    if isinstance(value, datetime):
        return {"$timestamp": value.isoformat()}
    return {"$bytes": base64.b64encode(value).decode()}


def _untagged(value):
    if "$timestamp" in value:
        return datetime.fromisoformat(value["$timestamp"])
    if "$bytes" in value:
        return base64.b64decode(value["$bytes"])
    return value


def restore_firestore(folder, client):
    batch = client.batch()
    for line in (folder / "firestore.jsonl").read_text().splitlines():
        path, fields = json.loads(line, object_hook=_untagged)
        batch.set(client.document(path), fields)
    batch.commit()


def save_bucket(storage, bucket, folder):
    objects = f"{storage}/storage/v1/b/{bucket}/o"
    for item in requests.get(objects, timeout=10).json()["items"]:
        path = folder / "bucket" / item["name"]
        if path.name != PAGES:
            path.parent.mkdir(parents=True, exist_ok=True)
            url = f"{objects}/{quote(item['name'], safe='')}?alt=media"
            path.write_bytes(requests.get(url, timeout=10).content)


def restore_bucket(folder, storage, bucket):
    for path in (folder / "bucket").rglob("*"):
        if path.is_file():
            query = {"uploadType": "media", "name": path.relative_to(folder / "bucket").as_posix()}
            url = f"{storage}/upload/storage/v1/b/{bucket}/o"
            requests.post(url, path.read_bytes(), params=query, timeout=10).raise_for_status()
