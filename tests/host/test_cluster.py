"""The Dask cluster that `batch` and the studies run on."""

import os
import socket
from functools import partial

import psutil
import pytest

from cloudsieve.cluster import as_they_end, open_cluster
from cloudsieve.errors import BadInput, ToolError


def test_a_local_cluster_listens_on_loopback_and_serves_as_a_scheduler():
    with open_cluster(workers=2) as client:
        workers = client.run(os.getpid).values()
        processes = [psutil.Process(pid) for pid in {os.getpid(), *workers}]
        listening = [c for p in processes for c in p.net_connections() if c.status == "LISTEN"]
        assert len(processes) == 3 and {each.laddr.ip for each in listening} == {"127.0.0.1"}
        with open_cluster(client.scheduler.address) as guest:
            assert guest.submit(os.getpid).result() in workers
        assert client.submit(abs, -2).result() == 2


def test_a_scheduler_that_does_not_answer_is_named(monkeypatch):
    monkeypatch.setattr("cloudsieve.cluster._CONNECT_SECONDS", 0.2)
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{unused.getsockname()[1]}"
        with pytest.raises(ToolError, match=address), open_cluster(address):
            pass


def test_a_scheduler_with_no_workers_and_a_lost_one_are_named(monkeypatch, caplog):
    for name in ("_CONNECT_SECONDS", "_POLL_SECONDS", "_WORKER_WAIT_SECONDS"):
        monkeypatch.setattr(f"cloudsieve.cluster.{name}", 1 if "CONNECT" in name else 0.05)
    monkeypatch.setattr("cloudsieve.cluster._MAX_SUBMITTED", 2)
    work = {str(number): partial(abs, -number) for number in range(5)}
    with open_cluster(workers=1) as owner, open_cluster(owner.scheduler.address) as guest:
        assert dict(as_they_end(guest, work)) == {key: int(key) for key in work}
        owner.sync(owner.cluster.workers[0].close)
        with pytest.raises(ToolError, match="has no workers; start one"):
            list(as_they_end(guest, work))
        assert "has no workers; waiting" in caplog.text
        owner.cluster.close()
        with pytest.raises(ToolError, match="lost the Dask scheduler"):
            list(as_they_end(guest, work))


@pytest.mark.parametrize("options", [{"scheduler": "ftp://127.0.0.1"}, {"workers": 0}])
def test_bad_options_are_refused(options):
    with pytest.raises(BadInput), open_cluster(**options):
        pass
