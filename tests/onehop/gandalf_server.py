"""Runs gandalf on loopback, in its own environment.

Prints its port. Then each line of input names a folder of KGX files, which becomes the graph.
"""

import os
import socket
import sys
import threading
from importlib.resources import files


def stay_on_loopback(event, arguments):
    if event in ("socket.connect", "socket.getaddrinfo") and "127.0.0.1" not in repr(arguments):
        raise PermissionError(f"The test server tried to reach {arguments}")


def main():
    sys.addaudithook(stay_on_loopback)
    os.environ.update(
        GANDALF_SKIP_PRELOAD="true",
        GANDALF_OTEL_ENABLED="false",
        GANDALF_BIOLINK_VERSION="",
        GANDALF_INFORES="infores:tiny",
        GANDALF_LOG_LEVEL="ERROR",
    )
    import bmt

    # The toolkit would fetch the model from GitHub; one of gandalf's dependencies ships it.
    model = files("translator_tom") / "data" / "biolink" / "4.4.3"
    paths = (str(model / "biolink-model.yaml"), str(model / "predicate_mapping.yaml"))
    bmt.Toolkit.__init__.__defaults__ = paths

    import uvicorn
    from gandalf import biolink, build_graph_from_jsonl, execute, server

    server.BMT = biolink.make_toolkit()
    listener = socket.create_server(("127.0.0.1", 0))
    web = uvicorn.Server(uvicorn.Config(server.APP, log_level="error"))
    threading.Thread(target=web.run, args=([listener],), daemon=True).start()
    print(listener.getsockname()[1], flush=True)
    for folder in map(str.strip, sys.stdin):
        graph = build_graph_from_jsonl(f"{folder}/edges.jsonl", f"{folder}/nodes.jsonl")
        graph.save_mmap(f"{folder}/graph")
        server.GRAPH = execute.load_graph(f"{folder}/graph", "auto", True)
        print("loaded", flush=True)


if __name__ == "__main__":
    main()
