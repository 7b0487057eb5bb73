from grpc import StatusCode


class RefusedError(Exception):
    """The request is answered with this gRPC status."""

    def __init__(self, code, message):
        super().__init__(message)
        self.code = code


def invalid(message):
    return RefusedError(StatusCode.INVALID_ARGUMENT, message)
