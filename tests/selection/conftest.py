import pytest

from certune._select import learning


@pytest.fixture(scope="module", autouse=True)
def _fewer_trees():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(learning, "TREES", 60)
        yield
