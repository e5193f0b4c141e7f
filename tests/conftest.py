import pytest
from helpers import fitted
from hypothesis import settings

from q2_taxoclass.classifiers import CLASSIFIERS

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")


@pytest.fixture(params=CLASSIFIERS)
def method(request):
    return request.param


@pytest.fixture
def classifier(method):
    """Each kind of classifier, fitted to the base case. Tests share it, so they must not change it."""
    return fitted(method)
