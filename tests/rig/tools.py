"""Where install.sh puts things."""

from tests.support.needs import ROOT, require


def installed(part):
    """The folder of an installed part. Without it the test skips, or fails under CI=true."""
    folder = ROOT / ".rig" / part
    require((folder / "installed").exists(), f"the rig's {part}: run tests/rig/install.sh")
    return folder
