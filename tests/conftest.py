import atexit
import os
import shutil
import tempfile

import pytest
from helpers import fitted
from hypothesis import settings

from q2_taxoclass.classifiers import CLASSIFIERS

# QIIME 2 keeps its cache in the temporary folder, where any other `qiime` would share our pipelines' pools.
tempfile.tempdir = os.environ["TMPDIR"] = tempfile.mkdtemp(prefix="q2t")
atexit.register(shutil.rmtree, tempfile.tempdir, ignore_errors=True)
os.environ["TAXOCLASS_CACHE"] = os.path.join(tempfile.tempdir, "cache")

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")


@pytest.fixture(params=CLASSIFIERS)
def method(request):
    return request.param


@pytest.fixture
def classifier(method):
    """Each kind of classifier, fitted to the base case. Tests share it, so they must not change it."""
    return fitted(method)
