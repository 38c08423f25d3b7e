import pytest

from tests.packages.index import Index
from tests.support.base import program


@pytest.fixture(autouse=True)
def _tools():
    program("bwrap")
    program("npm")


@pytest.fixture
def index(serve, home):
    index = Index(serve)
    home.configure({}, package_indexes=index.urls)
    return index
