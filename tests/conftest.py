import os
import sys

import pytest
from hypothesis import HealthCheck, settings

# The catalogue names real hosts, and no test may reach one.
os.environ["GIT_ALLOW_PROTOCOL"] = "file"
os.environ.pop("OPENAI_API_KEY", None)
os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
os.environ["HF_HUB_DISABLE_UPDATE_CHECK"] = "1"
# Tables fit the terminal, and the tests must not depend on the one that they are started in.
os.environ["COLUMNS"] = "80"
# Models are too large to fetch per test, so they stay in the real cache while ours is moved aside.
os.environ.setdefault(
    "HF_HOME", os.environ.get("XDG_CACHE_HOME", os.environ.get("HOME", "") + "/.cache") + "/huggingface"
)

settings.register_profile(
    "seeded", derandomize=True, deadline=None, max_examples=60, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.mktemp("cache")))
        patch.delenv("VULEVAL_CLONES", raising=False)
        yield


@pytest.fixture
def workspace(tmp_path):
    from tests.commands import Workspace

    return Workspace(tmp_path / "workspace")


@pytest.fixture
def server():
    from tests.llm import serving

    with serving() as running:
        yield running


@pytest.fixture
def undrawn(monkeypatch):
    """Drawing takes most of a report's time, and most tests read its tables."""
    monkeypatch.setattr("vuleval.documents.drawing.inline_svg", lambda figure, name: "<svg></svg>")


@pytest.fixture
def project(tmp_path):
    from tests.support import Project

    return Project(tmp_path / "project")


@pytest.fixture(scope="session")
def _built_fixture(tmp_path_factory, private_cache):
    from tests.commands import Workspace

    built = Workspace(tmp_path_factory.mktemp("built") / "workspace")
    built("collect", "synthetic:")
    built("deps")
    built("split")
    return built


@pytest.fixture
def study(_built_fixture, tmp_path):
    """A workspace of its own with the synthetic projects collected, sliced, linked and split by time."""
    return _built_fixture.copy(tmp_path / "study")


@pytest.fixture(autouse=True)
def _no_model_stays_loaded():
    yield
    if resident := sys.modules.get("vuleval.system.workers.resident"):
        resident.release()
