"""Imitates the API server of a Kubernetes cluster, whose pods are processes or the test itself.

The fake serves the sanitizer runs, and makes faults that a real API server will not make on demand.
The tests in tests/e2e/cluster use a real cluster.
"""

import json
import os
import queue
import ssl
import tempfile
import threading
from urllib.parse import parse_qs, urlsplit

from network_namespace import Server, Site

TEMPLATE = {"spec": {"containers": [{"name": "worker", "image": "tool:1"}]}}


def variables_of(job, token=""):
    [container] = job["spec"]["template"]["spec"]["containers"]
    pod = job["metadata"]["name"] + "-pod"
    given = {item["name"]: item.get("value") for item in container["env"]}
    return given | {"OUTSEAL_WORKER_POD": pod, "OUTSEAL_WORKER_TOKEN": token}


class FakeKubeApi:
    def __init__(self, box, certificates):
        self.box = box
        self.template = TEMPLATE
        self.token = "first"
        self.jobs = {}
        self.posted = queue.Queue()  # Each item is a Job and its token.
        self.pod_status = {}
        self.events = []
        self.quota_message = "exceeded quota"
        self.admit = lambda kind: None  # This stands for a webhook, and sees each new object.
        self.faults = {}  # the statuses of the next answers, by method; None lets one pass
        tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        tls.load_cert_chain(certificates / "server.pem")
        self.site = Server(("127.0.0.1", 0), lambda peer: Site(peer, None, self.site), tls)
        self.site.routes = {"*": self.serve}
        threading.Thread(target=self.site.serve_forever, args=[0.01], daemon=True).start()
        self.token_file = box.home / "kube-token"
        self.token_file.write_text(self.token)
        self.flags = [
            "--kubernetes",
            "--advertise=127.0.0.1",
            "--namespace=runs",
            f"--kube-api=https://127.0.0.1:{self.site.port}",
            f"--kube-token-file={self.token_file}",
            f"--kube-ca={certificates / 'ca.pem'}",
        ]

    def close(self):
        self.site.shutdown()
        self.site.server_close()

    def serve(self, request):
        if request.headers["Authorization"] != f"Bearer {self.token}":
            status, answer = 401, {"message": "Unauthorized"}
        elif status := (self.faults.get(request.command) or [None]).pop(0):
            answer = {"message": self.quota_message if status == 403 else "not now"}
        else:
            status, answer = self.carry_out(request)
        request.answer(status, json.dumps(answer).encode())

    def carry_out(self, request):
        target = urlsplit(request.path)
        kind, _, name = target.path.partition("/namespaces/runs/")[2].partition("/")
        query = parse_qs(target.query)
        if kind == "podtemplates":
            return 200, {"template": self.template}
        if kind == "events":
            wanted = dict(pair.split("=") for pair in query["fieldSelector"][0].split(","))
            return 200, {"items": [e for e in self.events if wanted.items() <= e.items()]}
        if request.command == "POST":
            self.admit(kind)
            return self.create(kind, json.loads(request.body), "dryRun" in query)
        if request.command == "DELETE":
            return 200 if self.jobs.pop(name, None) else 404, {"message": "gone"}
        label, _, value = query.get("labelSelector", [""])[0].partition("=")
        jobs = [
            job for job in [*self.jobs.values()] if job["metadata"]["labels"].get(label) == value
        ]
        return 200, {"items": jobs if kind == "jobs" else [self.pod_of(job) for job in jobs]}

    def create(self, kind, item, dry):
        name = item["metadata"]["name"]
        if kind == "jobs" and name in self.jobs:
            return 409, {"reason": "AlreadyExists", "message": "exists"}
        item["metadata"]["uid"] = f"uid-{name}"
        if not dry and kind == "jobs":
            self.jobs[name] = item
        elif not dry:
            assert item["metadata"]["ownerReferences"][0]["uid"] == f"uid-{name}"
            self.posted.put((self.jobs[name], item["stringData"]["token"]))
        return 201, item

    def pod_of(self, job):
        return {
            "metadata": {"name": variables_of(job)["OUTSEAL_WORKER_POD"]},
            "spec": job["spec"]["template"]["spec"] | {"nodeName": "here"},
            "status": self.pod_status,
        }

    def next_variables(self):
        return variables_of(*self.posted.get(timeout=30))

    def start_worker(self, **changes):
        """Starts a real worker for the next Job, without the broker's environment."""
        store = tempfile.mkdtemp(dir=self.box.home)
        os.chown(store, self.box.uid, -1)
        own = self.box.env
        kept = {name: value for name, value in own.items() if name.endswith(("PATH", "_OPTIONS"))}
        self.box.env = kept | self.next_variables() | changes
        try:
            return self.box.start("worker", "--store", store)
        finally:
            self.box.env = own
