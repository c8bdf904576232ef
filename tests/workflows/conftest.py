import pytest

from requisite_hub import Hub


@pytest.fixture(params=["native", "langgraph"])
def engine(request):
    return request.param


@pytest.fixture
def hub():
    with Hub() as hub:
        yield hub


@pytest.fixture
def on(hub, engine):
    """Publishes a workflow, on each engine in turn."""
    return lambda flow: hub.add(flow.use_langgraph() if engine == "langgraph" else flow.use_native())
