import os
from pathlib import Path

import pytest
from hypothesis import settings

os.environ["MLFLOW_DISABLE_TELEMETRY"] = "true"
os.environ["MLFLOW_SERVER_ENABLE_JOB_EXECUTION"] = "false"

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=50, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def data_dir():
    """The folder of public data sets, one folder each."""
    folder = os.environ.get("MLKNN_DATA_DIR")
    if not folder:
        pytest.skip("needs the public data sets: set MLKNN_DATA_DIR")
    return Path(folder)
