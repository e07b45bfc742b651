import pytest

from .launcher import check_all_releases


@pytest.fixture(scope="session")
def get_report():
    with check_all_releases() as get_report:
        yield get_report
