"""The links in the tutorials lead somewhere. tests/integration/test_tutorials.py runs their commands."""

import pytest

from tests.unit.test_docs import ROOT, broken_links


@pytest.mark.parametrize("page", sorted(ROOT.glob("docs/tutorials/*.md")), ids=lambda page: page.name)
def test_every_link_and_anchor_resolves(page):
    assert broken_links(page) == []
