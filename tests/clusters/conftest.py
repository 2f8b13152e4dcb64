import pytest
from cluster_tools import EXACT, Cluster, click_table


@pytest.fixture
def cluster(cli, tmp_path):
    started = Cluster(tmp_path)
    yield started
    started.close()


@pytest.fixture
def job(cli):
    """The arguments of a job, and the objective that one machine reaches."""
    arguments = (click_table("clicks.csv"), "--label", "click", *EXACT)
    return arguments, pytest.approx(cli.json("train", *arguments)["objective"], rel=1e-6)
