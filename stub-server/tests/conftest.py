import httpx2
import pytest


@pytest.fixture
def rest(algenta_stub):
    with httpx2.Client(base_url=f"{algenta_stub.origin}/v1", verify=False) as client:
        yield client
