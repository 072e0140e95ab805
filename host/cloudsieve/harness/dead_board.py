"""A plugin for `check`: once a board is silent, each further test would only wait for it too."""

import pytest

from cloudsieve.errors import LinkError


def pytest_exception_interact(node: pytest.Item, call: pytest.CallInfo[None]) -> None:
    if call.excinfo and call.excinfo.errisinstance(LinkError):
        node.session.shouldfail = "a board does not answer, so the other tests were not run"
