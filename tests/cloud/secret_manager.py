"""Secret Manager's one call that regrade makes, for the real client."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import grpc
from google.cloud.secretmanager_v1 import AccessSecretVersionRequest, AccessSecretVersionResponse


@contextmanager
def secret_manager(project, secrets):
    """Serves the dictionary `secrets`, which may change meanwhile; yields host:port."""

    def access(request, context):
        for name, value in secrets.items():
            if request.name == f"projects/{project}/secrets/{name}/versions/latest":
                return AccessSecretVersionResponse(payload={"data": value.encode()})
        return context.abort(grpc.StatusCode.NOT_FOUND, "no such secret")

    handler = grpc.unary_unary_rpc_method_handler(
        access, AccessSecretVersionRequest.deserialize, AccessSecretVersionResponse.serialize
    )
    service = grpc.method_handlers_generic_handler(
        "google.cloud.secretmanager.v1.SecretManagerService", {"AccessSecretVersion": handler}
    )
    server = grpc.server(ThreadPoolExecutor(4), [service])
    port = server.add_insecure_port("127.0.0.1:0")
    server.start()
    try:
        yield f"127.0.0.1:{port}"
    finally:
        server.stop(0).wait()
