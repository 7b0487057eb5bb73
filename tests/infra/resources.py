"""Reads what Terraform would make: one run of the `deployed` fixture."""

import json
import re


def of_type(resources, kind):
    return [values for address, values in resources.items() if address.startswith(f"{kind}.")]


def expiring_collections(resources):
    fields = [each for each in of_type(resources, "google_firestore_field") if each["ttl_config"]]
    # An index on a rising time would cap the collection at 500 writes a second.
    assert {(each["field"], len(each["index_config"][0]["indexes"])) for each in fields} == {
        ("regrade_expire_at", 0)
    }
    return {each["collection"] for each in fields}


def policies_matching(resources, entry):
    """The alert policies whose filter matches a log entry, given as {field: value}."""

    def holds(clause):
        negated, field, sign, value = re.fullmatch(r"(NOT )?([\w.]+)(=~|>=|=)(.+)", clause).groups()
        value = json.loads(value) if value.startswith('"') else value
        if sign == "=~":
            return bool(re.search(value, entry.get(field, "")))
        return (entry.get(field) == value) != bool(negated)

    matching = []
    for policy in of_type(resources, "google_monitoring_alert_policy"):
        clauses = policy["conditions"][0]["condition_matched_log"][0]["filter"].split(" AND ")
        if all(map(holds, clauses)):
            matching.append(policy["display_name"])
    return matching


def logged_by_a_function(payload):
    fields = {f"jsonPayload.{name}": value for name, value in payload.items()}
    source = {"resource.type": "cloud_run_revision", "resource.labels.service_name": "regrade-x"}
    return fields | source
