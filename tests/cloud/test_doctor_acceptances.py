import os

import regrade
from regrade.app.doctor.checkup import doctor
from tests.replay.conftest import submission, write_history
from tests.rig import servers
from tests.rig.firestore import FakeFirestore


def test_acceptances_left_in_a_firestore_that_is_no_longer_configured(grader):
    history = write_history([submission(grade=0)])
    flags = {"eval_function_name": "f", "from_file": history, "endpoint": grader.url}
    with FakeFirestore() as firestore:
        os.environ.update(servers.environment(firestore=firestore.address), GCP_PROJECT_ID="p")
        regrade.accept("f", run_id=regrade.run("replay", **flags).run_id, ids="s0")
        assert doctor(**flags)
    del os.environ["GCP_PROJECT_ID"]
    assert (regrade.run("replay", **flags).exit_code, doctor(**flags).failed) == (3, ["firestore"])
