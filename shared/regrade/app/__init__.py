"""The application layer: the only way to start, resume, read or settle a run.

It alone chooses the store and checks access. It prints nothing. `regrade` exports its face.
"""

import logging

# Without a handler, Python would print this logger's warnings.
logging.getLogger("regrade").addHandler(logging.NullHandler())
