import os
import shutil

import pytest


def require_program(*names):
    """The path of the first of these that is installed. Without one the test skips, or fails if CI is set."""
    path = next(filter(None, map(shutil.which, names)), None)
    if path is None:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{names[0]} is not on the PATH")
    return path
