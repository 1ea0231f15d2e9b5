import psutil
import pytest

from mlknn_mlflow import limits
from mlknn_mlflow.errors import InputError

UNLIMITED = 2**63 - 4096  # how version 1 says so


@pytest.fixture
def container(tmp_path, monkeypatch):
    def lay_out(membership, files):
        for name, content in ({"cgroup": membership} | files).items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(f"{content}\n")

    monkeypatch.setattr(limits, "_PROCESS_GROUPS", tmp_path / "cgroup")
    monkeypatch.setattr(limits, "_GROUPS", tmp_path)
    return lay_out


@pytest.mark.parametrize(
    ("membership", "files"),
    [
        ("0::/", {"memory.max": 1000}),
        ("0::/pod/job", {"pod/memory.max": 1000, "pod/job/memory.max": "max"}),
        ("0::/pod/a:b", {"pod/memory.max": 5000, "pod/a:b/memory.max": 1000}),
        ("5:cpu:/other\n4:memory:/docker/f00\n0::/", {"memory/memory.limit_in_bytes": 1000}),
        (
            "4:cpu,memory:/job",
            {"memory/memory.limit_in_bytes": UNLIMITED, "memory/job/memory.limit_in_bytes": 1000},
        ),
    ],
)
def test_the_lowest_limit_of_a_container_counts(container, membership, files):
    container(membership, files)
    assert limits.memory_bytes() == 1000
    with pytest.raises(InputError, match="Use fewer rows"):
        limits.require_memory(100, 1, 8, "features")


@pytest.mark.parametrize(
    ("membership", "files"),
    [
        ("0::/", {"memory.max": "max"}),
        ("0::/job", {"other/memory.max": 1000}),
        ("4:memory:/", {"memory/memory.limit_in_bytes": UNLIMITED}),
        ("", {}),
    ],
)
def test_without_a_limit_the_machine_counts(container, membership, files):
    container(membership, files)
    assert limits.memory_bytes() == psutil.virtual_memory().total


def test_a_system_without_control_groups(container):
    assert limits.memory_bytes() == psutil.virtual_memory().total
