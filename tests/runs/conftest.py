import functools

import pytest


@pytest.fixture(params=["sqlite", pytest.param("postgres", marks=pytest.mark.slow)])
def hub_on_each_store(request, make_hub):
    """Makes hubs as `make_hub` does, once on the default store and once on Postgres."""
    if request.param == "sqlite":
        return make_hub
    return functools.partial(make_hub, store=request.getfixturevalue("postgres"))
