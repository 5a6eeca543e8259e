"""Tests `--read-host`, which lets code read from a host and send it nothing else."""

import hashlib

import pytest

READ = ["--read-host", "files.test"]


@pytest.mark.parametrize("route", ["", "--noproxy '*'"])
def test_it_reads_and_logs_each_url_with_its_digest(box, network, route):
    body = bytes(range(256)) * 4096
    site = network.site({"/a": body})
    run = box.sh(f"curl -sS {route} 'https://files.test/a?token=hush' -o a", *READ)
    assert box.out("cat", "c:a") == body and site.requests[0].path == "/a?token=hush"
    assert run["grants"] == [{"kind": "read_host", "host": "files.test", "port": 443}]
    (line,) = box.connections()
    assert (line["grant"], line["method"]) == ("read_host", "GET")
    assert (line["url"], line["secret_added"]) == ("https://files.test/a", False)
    assert (line["status"], line["sha256"]) == (200, hashlib.sha256(body).hexdigest())
