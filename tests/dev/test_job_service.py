import sqlite3
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import httpx
import pytest

from ditto_dev._job_service import JobService
from ditto_runtime import DittoError

FAILED = {"job_id": "JOB-204", "state": "failed", "error_code": "E_TRANSIENT", "retries": 0}
RECOVERED = {"job_id": "JOB-204", "state": "completed", "error_code": None, "retries": 1}
CSV = "job_id,quantity,unit_cents,total_cents\nJOB-204,7,350,2450\n"


def send(service, method, path, *, key="T", timeout=30, **query):
    with httpx.Client(transport=httpx.HTTPTransport(verify=False), timeout=timeout) as client:
        params = {"job_id": "JOB-204"} | query
        return client.request(method, service.origin + path, params=params, headers={"idempotency-key": key})


def refusal(response):
    return response.status_code, response.json()["error"]


def sql(service, statement):
    with closing(sqlite3.connect(service.path)) as db, db:
        db.execute(statement)


def test_a_retry_commits_once_however_often_it_is_sent(tmp_path):
    with JobService(tmp_path, task_id="T") as service:
        assert send(service, "GET", "/status").json() == FAILED
        assert "E_TRANSIENT" in send(service, "GET", "/logs").json()["logs"][0]
        assert refusal(send(service, "GET", "/operation")) == (404, "NOT_FOUND")
        assert refusal(send(service, "GET", "/result")) == (409, "NOT_READY")
        assert refusal(send(service, "GET", "/download")) == (409, "NOT_READY")
        with ThreadPoolExecutor(8) as pool:
            answers = list(pool.map(lambda _: send(service, "POST", "/retry").json(), range(8)))
        assert answers == [RECOVERED] * 8
        assert send(service, "GET", "/operation").json() == RECOVERED
        assert refusal(send(service, "GET", "/operation", key="other")) == (404, "NOT_FOUND")
        assert send(service, "GET", "/result").json() == {"job_id": "JOB-204", "csv": CSV}
        download = send(service, "GET", "/download")
        assert (download.text, download.headers["content-disposition"][:10]) == (CSV, "attachment")
        assert service.count("POST", "/retry") == 8


@pytest.mark.parametrize(
    ("scenario", "mode", "key", "expected"),
    [
        ("transient", "recover", "other", (403, "RETRY_DENIED")),
        ("transient", "inspect", "T", (403, "RETRY_DENIED")),
        ("permanent", "recover", "T", (403, "RETRY_DENIED")),
        ("persistent", "recover", "T", (503, "TEMPORARY_UNAVAILABLE")),
    ],
)
def test_a_refused_retry_changes_nothing(tmp_path, scenario, mode, key, expected):
    with JobService(tmp_path, scenario, task_id="T", mode=mode) as service:
        before = service.state()
        assert refusal(send(service, "POST", "/retry", key=key)) == expected
        assert service.state() == before


def test_only_a_failed_job_is_retried(tmp_path):
    with JobService(tmp_path, "completed", task_id="T") as service:
        assert send(service, "POST", "/retry").json() == RECOVERED | {"retries": 0}
        sql(service, "UPDATE jobs SET state = 'running'")
        assert refusal(send(service, "POST", "/retry")) == (409, "STATE_CHANGED")


@pytest.mark.parametrize(
    ("scenario", "timeout", "error"),
    [("disconnect", 30, httpx.RemoteProtocolError), ("timeout", 0.3, httpx.ReadTimeout)],
)
def test_a_retry_can_commit_and_go_unanswered(tmp_path, scenario, timeout, error):
    with JobService(tmp_path, scenario, task_id="T", delay=60) as service:
        committed = threading.Event()
        service.after_commit = committed.set
        with pytest.raises(error):
            send(service, "POST", "/retry", timeout=timeout)
        assert committed.wait(30)
        assert send(service, "GET", "/operation").json() == RECOVERED


def test_it_restarts_with_its_port_state_and_log(tmp_path):
    with JobService(tmp_path, task_id="T") as first:
        send(first, "POST", "/retry")
        with pytest.raises(DittoError, match="cannot listen"), JobService(tmp_path, task_id="T"):
            pass
    with JobService(tmp_path, task_id="T") as second:
        assert second.origin == first.origin
        assert send(second, "GET", "/status").json() == RECOVERED
        assert second.requests() == [("POST", "/retry"), ("GET", "/status")]
    with pytest.raises(DittoError, match="another scenario"), JobService(tmp_path, "hostile", task_id="T"):
        pass


def test_other_jobs_routes_and_internal_faults(tmp_path):
    with JobService(tmp_path, "hostile", task_id="T") as service:
        assert "999999" in send(service, "GET", "/logs").text
        assert refusal(send(service, "POST", "/retry", job_id="JOB-999")) == (404, "NOT_FOUND")
        assert refusal(send(service, "GET", "/retry")) == (404, "NOT_FOUND")
        assert "<b>" not in send(service, "GET", "/portal", find='"><b>').text
        assert "Download CSV" not in send(service, "GET", "/portal", find="JOB-204").text
        sql(service, "DROP TABLE jobs")
        assert refusal(send(service, "GET", "/status")) == (500, "SERVICE_ERROR")
