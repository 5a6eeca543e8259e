"""Starts a real `outseal serve`, and checks each of its answers against the OpenAPI file."""

import contextlib
import functools
import http.client
import io
import json
import re
import socket
import ssl
import tarfile
import tempfile
from pathlib import Path
from types import SimpleNamespace
from urllib.parse import urlsplit

import jsonschema
import yaml

from container_daemons import UnixConnection
from harness import REPO, wait_for

API = yaml.safe_load((REPO / "schema/openapi.yaml").read_text())
OPERATIONS = {
    (method.upper(), path): operation
    for path, methods in API["paths"].items()
    for method, operation in methods.items()
}


def find_route(method, target):
    for route in OPERATIONS:
        pattern = re.sub(r"\{\w+\}", "[^/]+", route[1].replace("{path}", ".+"))
        if route[0] == method and re.fullmatch(pattern, target.partition("?")[0]):
            return route
    return None


@functools.cache
def documented(route, status):
    responses = OPERATIONS[route]["responses"]
    assert str(status) in responses, f"{route} does not list {status}"
    response = responses[str(status)]
    name = response.get("$ref", "").rpartition("/")[2]
    return API["components"]["responses"].get(name, response)


def check_answer(route, answer):
    response = documented(route, answer.status)
    headers = response.get("headers", {})
    assert all(name in answer.headers for name in headers if headers[name]["required"])
    kind = answer.headers.get_content_type()
    assert "content" not in response or kind in response["content"]
    if kind.endswith("json"):
        schema = response["content"][kind]["schema"] | {"components": API["components"]}
        jsonschema.Draft202012Validator(schema).validate(answer.json)


def tar_of(files, compression=""):
    """Makes a tar from a dict. A value is a file's bytes, or another member's header fields."""
    out = io.BytesIO()
    with tarfile.open(fileobj=out, mode=f"w:{compression}") as tar:
        for name, content in files.items():
            member = tarfile.TarInfo(name)
            fields = {"size": len(content)} if isinstance(content, bytes) else content
            for field, value in fields.items():
                setattr(member, field, value)
            tar.addfile(member, io.BytesIO(content) if member.size else None)
    return out.getvalue()


def read_events(response):
    event = {}
    for line in response:
        name, _, value = line.decode().rstrip("\n").partition(": ")
        if name:
            event[name] = value
        elif event:
            yield SimpleNamespace(
                kind=event["event"], id=event["id"], data=json.loads(event["data"])
            )
            event = {}


class Client:
    def __init__(self, url, token=None, ca=None):
        self.url, self.token, self.ca = url, token, ca

    def connect(self):
        if self.url.startswith("unix:"):
            return UnixConnection(self.url.removeprefix("unix:"))
        where = urlsplit(self.url)
        if where.scheme == "http":
            return http.client.HTTPConnection(where.netloc, timeout=120)
        context = ssl.create_default_context(cafile=self.ca)
        return http.client.HTTPSConnection(where.netloc, timeout=120, context=context)

    def raw(self, start=""):
        """Returns a socket on which `start` was sent, with the token's header in place of TOKEN."""
        where = urlsplit(self.url)
        peer = socket.create_connection((where.hostname, where.port), timeout=30)
        peer.sendall(start.replace("TOKEN", f"Authorization: Bearer {self.token}").encode())
        return peer

    @contextlib.contextmanager
    def open(self, method, target, body=None, **headers):
        headers = {name.replace("_", "-"): value for name, value in headers.items()}
        if self.token:
            headers.setdefault("Authorization", f"Bearer {self.token}")
        with contextlib.closing(self.connect()) as connection:
            body = json.dumps(body).encode() if isinstance(body, dict) else body
            connection.request(method, target, body, headers)
            with connection.getresponse() as response:
                yield response

    def call(self, method, target, body=None, status=200, says="", **headers):
        with self.open(method, target, body, **headers) as response:
            answer = SimpleNamespace(status=response.status, headers=response.headers)
            answer.data = response.read()
        assert status in (None, answer.status), (answer.status, answer.data[:500])
        if answer.data and answer.headers.get_content_type().endswith("json"):
            answer.json = json.loads(answer.data)
        if route := find_route(method, target):
            check_answer(route, answer)
        assert not says or says in answer.json["detail"]
        return answer

    def get(self, target, **options):
        return self.call("GET", target, **options).json

    def post(self, target, body=None, **options):
        return self.call("POST", target, body, **options).json

    def read(self, target, **options):
        return self.call("GET", target, **options).data

    def sh(self, script, channel="c", status=200, says="", key=None, **fields):
        run_request = {"argv": ["sh", "-ec", script], **fields} | (
            {"channel": channel} if channel else {}
        )
        headers = {"Idempotency_Key": key} if key else {}
        return self.post("/v1/runs", run_request, status=status, says=says, **headers)

    def submit(self, script, **options):
        return self.sh(script, wait=False, status=202, **options)["id"]

    def start(self, script, **options):
        """Submits a run, and returns its id once the script has printed something."""
        run_id = self.submit(script, **options)
        with self.open("GET", f"/v1/runs/{run_id}/events") as response:
            assert next(read_events(response)).kind == "stdout"
        return run_id

    def finish(self, run_id):
        return self.get(f"/v1/runs/{run_id}?wait=true")

    def events(self, ref, **headers):
        with self.open("GET", f"/v1/runs/{ref}/events", **headers) as response:
            assert response.status == 200
            return list(read_events(response))

    def every(self, target):
        page = self.get(target)
        items = page["items"]
        while page["next"]:
            page = self.get(f"{target}{'&' if '?' in target else '?'}cursor={page['next']}")
            items += page["items"]
        return items


class Server(Client):
    """A running server, which is also a client with the unrestricted token `all`."""

    def __init__(self, box, *flags, listen="127.0.0.1:0"):
        self.box = box
        if not hasattr(box, "token"):
            box.token = box.text("token", "create", "all").strip()
        with tempfile.NamedTemporaryFile(dir=box.home, suffix=".log", delete=False) as log:
            self.log = Path(log.name)
            self.process = box.start("serve", "--listen", listen, *flags, stderr=log)
        wait_for(lambda: "listening on" in self.log.read_text() or self.process.poll() is not None)
        assert self.process.poll() is None, self.log.read_text()
        super().__init__(re.search(r"listening on (\S+)", self.log.read_text())[1], box.token)

    def client(self, name, *flags):
        return Client(self.url, self.box.text("token", "create", name, *flags).strip())

    def metric(self, name):
        text = self.read("/metrics").decode()
        return float(re.search(rf"^{re.escape(name)} (\S+)$", text, re.M)[1])

    def peak_memory(self):
        status = Path(f"/proc/{self.process.pid}/status").read_text()
        return int(re.search(r"VmHWM:\s*(\d+)", status)[1]) * 1024

    def kill(self):
        self.process.kill()
        self.process.wait()

    def close(self):
        """Stops the server. Under the sanitizers, its exit code also shows that nothing leaked."""
        if self.process.returncode is None:
            self.process.terminate()
            assert self.process.wait(60) == 0, self.log.read_text()[-4000:]
