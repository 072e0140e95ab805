import pytest

from tests.host.learning.making import write_dataset


@pytest.fixture(scope="session")
def dataset(tmp_path_factory):
    return write_dataset(tmp_path_factory.mktemp("dataset"))


@pytest.fixture(scope="session")
def torch():
    return pytest.importorskip("torch", reason="needs the train extra")
