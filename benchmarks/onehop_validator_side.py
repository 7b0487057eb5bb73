"""reasoner-validator's side of `benchmarks.onehop_agreement`, run by that library's own Python.

It reads a JSON list of [schema path, reply], and prints each reply's codes and CPU seconds.
"""

import json
import logging
import sys
import time
from importlib.resources import files


def only_loopback(event, arguments):
    if event == "socket.getaddrinfo" and arguments[0] != "127.0.0.1":
        raise SystemExit(f"reasoner-validator tried to reach {arguments[0]}")


def main(loopback_url):
    sys.addaudithook(only_loopback)
    logging.disable()
    from bmt import Toolkit
    from reasoner_validator import biolink, trapi
    from reasoner_validator.validator import TRAPIResponseValidator

    # The library has no setting for either of these.
    model = str(files("biolink_model") / "schema" / "biolink_model.yaml")
    toolkit = Toolkit(model, predicate_map={"predicate mappings": []})
    biolink.get_biolink_model_toolkit = lambda biolink_version=None: toolkit
    trapi.STANDARDS_URL = loopback_url

    found = []
    for schema, reply in json.load(sys.stdin):
        began = time.process_time()
        validator = TRAPIResponseValidator(
            trapi_version=schema, biolink_version=toolkit.get_model_version()
        )
        try:
            validator.check_compliance_of_trapi_response(reply)
        except Exception as error:
            codes = [f"crash.{type(error).__name__}"]
        else:
            codes = [
                code
                for tests in validator.get_all_messages().values()
                for levels in tests.values()
                for by_code in levels.values()
                for code in by_code
            ]
        found.append([codes, time.process_time() - began])
    json.dump({"biolink_version": toolkit.get_model_version(), "found": found}, sys.stdout)


if __name__ == "__main__":
    main(sys.argv[1])
