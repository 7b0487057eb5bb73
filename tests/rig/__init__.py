"""Local stand-ins for Google Cloud, for the real client libraries. Install: tests/rig/install.sh.

    with servers.pubsub() as pubsub, servers.storage() as storage, servers.firestore() as firestore:
        os.environ.update(servers.environment(pubsub=pubsub, storage=storage, firestore=firestore))
        # Each yields its address. A tool that is not installed skips the test; under CI it fails.

        with (
            PushRelay(pubsub, "projects/p/topics/records", [worker_url, other_worker_url],
                      max_attempts=5, faults=Faults(seed=1, duplicate=0.2, delay=0.1)) as records,
            PushRelay(pubsub, "projects/p/topics/finished", [aggregator_url]) as finished,
        ):
            ...  # Publish only now: the relay makes its topic and subscription on entry.
            settle(records, finished)
            records.pushes, records.dead_letters, records.lost

        control = FirestoreControl(firestore)
        with control.outage("UNAVAILABLE", methods=["Commit"], calls=2):
            ...
        control.billed(), control.reset()

`servers.firestore()` runs the strict fake in its own process; `with FakeFirestore() as fake` runs
it in this one, with `fake.address` and the same controls. It has no transactions. It serves only
the queries that infra/firestore.indexes.json, which Terraform deploys, has indexes for: whoever
writes a query adds its index there. `servers.independent_firestore()` is for smoke tests only.
"""
