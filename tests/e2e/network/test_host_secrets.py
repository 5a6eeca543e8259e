"""Tests `--secret NAME@HOST`, whose value the proxy adds and the code never has."""

import base64

VALUE = "sk-canary/0123+456789"
SECRET = ["--secret", "TOKEN@files.test"]


def repeat_request(site):
    site.answer(200, f"{site.path}\n{site.headers}".encode())


def test_the_server_gets_the_value_and_the_code_does_not(box, network):
    box.env["TOKEN"] = VALUE
    site = network.site({"*": repeat_request})
    script = 'curl -sS -u "me:$TOKEN" -H "X-Key: $TOKEN" "https://files.test/?key=$TOKEN"'
    run = box.sh(script, *SECRET)
    (seen,) = site.requests
    assert (seen.path, seen.headers["X-Key"]) == ("/?key=sk-canary%2F0123%2B456789", VALUE)
    login = base64.b64encode(f"me:{VALUE}".encode()).decode()
    assert seen.headers["Authorization"] == f"Basic {login}"
    for masked in ("/?key=***\n", "X-Key: ***\n", "Authorization: Basic ***\n"):
        assert masked in run["stdout"]
    assert [line["secret_added"] for line in box.connections()] == [True]
