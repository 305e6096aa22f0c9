"""What is written for a run, as far as it can be told without a browser. `tests/browser` has the rest."""

import json
import re

import pytest


@pytest.fixture
def data_of():
    """What a page's scripts are given."""
    return lambda page: json.loads(re.search(r'"application/json">(.*)</script>', page.read_text("utf-8"))[1])
