import pytest

from tests.commands import Workspace
from tests.faults import carry_out, tables


@pytest.fixture(scope="session")
def _finished(tmp_path_factory, private_cache):
    built = Workspace(tmp_path_factory.mktemp("finished") / "workspace")
    carry_out(built)
    return built


@pytest.fixture(scope="session")
def expected(_finished):
    return tables(_finished)


@pytest.fixture
def finished(_finished, tmp_path):
    """A workspace of its own, in which `STUDY` has been carried out."""
    return _finished.copy(tmp_path / "finished")
