"""Runs the engines' conformance tests under bubblewrap. daemons/ runs them under Docker."""

import pytest

import images
from conformance import Conformance, suite_image


@pytest.fixture(scope="module")
def store_with_image(module_box):
    """Returns a store with the image in it, for each test to copy."""
    images.load(module_box, suite_image())
    return module_box.store


@pytest.fixture(params=["host", "tool:1"])
def on(request, solo):
    if request.param != "host":
        solo.host(f"cp -r {request.getfixturevalue('store_with_image')} store")
    solo.run_flags = ["--image", request.param]
    return solo


class TestBubblewrap(Conformance):
    pass
