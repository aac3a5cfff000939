import pytest

from tests.evidence.shop import Shop


@pytest.fixture
def open_shop(repo, remedies):
    """Makes the project, with some files added or replaced."""
    made = []
    yield lambda files=None: made.append(remedies.watch(Shop(repo, files or {}), follow=False)) or made[-1]
    for shop in made:
        shop.project.close()


@pytest.fixture
def shop(open_shop):
    return open_shop()
