import os

# gRPC's fork handlers can crash a child, such as pg_ctl, that is started while gRPC has threads.
os.environ["GRPC_ENABLE_FORK_SUPPORT"] = "0"
