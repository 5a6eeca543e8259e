"""Tests real HTTP clients and model SDKs under `--secret NAME@HOST` and `--read-host`.

No client is told of a certificate or a proxy.
"""

import json
import subprocess
import threading
from pathlib import Path
from typing import Any

import pytest

import registries
from decrypted_runs import FLAGS, VALUE, mounted, trust_as_usual
from harness import CLIENTS, DEADLINE, SYSTEM_PATH, Box, need, need_frameworks, need_tools
from network_namespace import IsolatedNetwork, Site

# Each program sends $TOKEN to each URL among its arguments, and prints the answers.
JAVA = """
import java.net.*;
import java.net.http.*;
public class Get {
    public static void main(String[] urls) throws Exception {
        var login = "Bearer " + System.getenv("TOKEN");
        var client = HttpClient.newHttpClient();
        for (var url : urls) {
            var request = HttpRequest.newBuilder(URI.create(url)).header("Authorization", login);
            var response = client.send(request.build(), HttpResponse.BodyHandlers.ofString());
            System.out.print(response.body());
        }
        for (var url : urls) {
            var connection = URI.create(url).toURL().openConnection();
            connection.setRequestProperty("Authorization", login);
            connection.getInputStream().transferTo(System.out);
        }
    }
}
"""
GO = """
package main
import ("io"; "net/http"; "os")
func main() {
    for _, url := range os.Args[1:] {
        request, _ := http.NewRequest("GET", url, nil)
        request.Header.Set("Authorization", "Bearer " + os.Getenv("TOKEN"))
        response, err := http.DefaultClient.Do(request)
        if err != nil { panic(err) }
        io.Copy(os.Stdout, response.Body)
    }
}
"""
FETCH = """
const headers = {Authorization: `Bearer ${process.env.TOKEN}`}
for (const url of process.argv.slice(2))
    process.stdout.write(await (await fetch(url, {headers})).text())
"""
LIBRARIES = """
import os, sys, httpx, requests
for library in requests, httpx:
    for url in sys.argv[1:]:
        headers = {"Authorization": "Bearer " + os.environ["TOKEN"]}
        print(library.get(url, headers=headers).text, end="")
"""
STRICT = """
import os, ssl, sys, urllib.request as web
assert ssl.create_default_context().verify_flags & ssl.VERIFY_X509_STRICT
for url in sys.argv[1:]:
    request = web.Request(url, headers={"Authorization": "Bearer " + os.environ["TOKEN"]})
    print(web.urlopen(request).read().decode(), end="")
"""
SOURCES = {
    "Get.java": JAVA,
    "get.go": GO,
    "get.mjs": FETCH,
    "libraries.py": LIBRARIES,
    "strict.py": STRICT,
}
# Each row has a command, and how many clients it has.
COMMANDS = [
    ('curl -fsS -H "Authorization: Bearer $TOKEN"', 1),
    ('wget -nv -O- --header "Authorization: Bearer $TOKEN"', 1),
    ("node /inbox/bin/get.mjs", 1),
    ("/inbox/bin/go-get", 1),
    ("java -cp /inbox/bin Get", 2),
    ("PYTHONPATH=$PACKAGES /usr/bin/python3 /inbox/bin/libraries.py", 2),
    ("$RECENT/bin/python /inbox/bin/strict.py", 1),
]


@pytest.fixture(scope="module")
def programs(base: Path) -> Path:
    need_tools("curl", "wget", "node", "javac", "go")
    folder = base / "decrypted-clients"
    folder.mkdir()
    for name, source in SOURCES.items():
        (folder / name).write_text(source)
    # Debian's Go may come with its standard library compiled, which saves most of the time.
    script = f"PATH={SYSTEM_PATH}; javac Get.java; go build -o go-get get.go"
    subprocess.run(["sh", "-ec", script], cwd=folder, check=True)
    return folder


def python_packages(box: Box) -> Path:
    need_frameworks()
    (folder,) = CLIENTS.glob("frameworks/lib/python*/site-packages")
    return mounted(box, folder)


def test_each_client_sends_a_secret_reads_and_trusts_the_usual_authorities(
    user: Box, network: IsolatedNetwork, programs: Path
) -> None:
    need((CLIENTS / "numpy").exists(), "a recent Python, which scripts/test --all installs")
    hosts = ["files.test", "other.test", "a.cdn.test"]
    routes = {f"{it}/": registries.compressible(f"{it}\n".encode(), "text/plain") for it in hosts}
    site = registries.serve(network, routes)
    trust_as_usual(user, network)
    user.env["TOKEN"] = VALUE
    packages, recent = python_packages(user), mounted(user, CLIENTS / "numpy")
    urls = " ".join(f"https://{host}/" for host in hosts)
    script = f"PACKAGES={packages} RECENT={recent}; set -x\n"
    script += "\n".join(f"{command} {urls}" for command, _ in COMMANDS)
    flags = [f"--mount={packages}", f"--mount={recent}", "-i", f"bin={programs}"]
    run = user.sh(script, *FLAGS, "--allow-host=a.cdn.test", *flags)

    count = sum(clients for _, clients in COMMANDS)
    assert run["stdout"].split() == hosts * count and run["network"]["denied"] == 0
    got_value = [it.headers["Authorization"] == f"Bearer {VALUE}" for it in site.requests]
    assert got_value == [True, False, False] * count


SDKS = """
import anthropic, openai
asked = {"model": "m", "max_tokens": 9, "messages": [{"role": "user", "content": "hi"}]}
for chunk in openai.OpenAI(max_retries=0).chat.completions.create(**asked, stream=True):
    print(chunk.choices[0].delta.content)
with anthropic.Anthropic(max_retries=0).messages.stream(**asked) as stream:
    for text in stream.text_stream:
        print(text)
"""
WORDS = ["one", "two", "three"]


def event(value: dict[str, Any]) -> str:
    name = f"event: {value['type']}\n" if "type" in value else ""
    return f"{name}data: {json.dumps(value)}\n\n"


def openai_parts() -> list[str]:
    words = [event({"choices": [{"index": 0, "delta": {"content": word}}]}) for word in WORDS]
    return [*words, "data: [DONE]\n\n"]


def anthropic_parts() -> list[str]:
    usage = {"input_tokens": 1, "output_tokens": 0}
    start = event({"type": "message_start", "message": {"content": [], "usage": usage}})
    block = {"type": "text", "text": ""}
    start += event({"type": "content_block_start", "index": 0, "content_block": block})
    first, *others = (
        event({"type": "content_block_delta", "index": 0, "delta": delta})
        for delta in ({"type": "text_delta", "text": word} for word in WORDS)
    )
    return [start + first, *others, event({"type": "message_stop"})]


def test_the_model_sdks_get_each_word_before_the_next_is_made(
    user: Box, network: IsolatedNetwork
) -> None:
    printed = threading.Semaphore(0)

    def stream(parts: list[str]) -> registries.Route:
        def answer(site: Site) -> None:
            site.send_response(200)
            site.send_header("Content-Type", "text/event-stream")
            site.send_header("Transfer-Encoding", "chunked")
            site.end_headers()
            for number, part in enumerate(parts):
                if number > 0 and not printed.acquire(timeout=DEADLINE):
                    raise ConnectionAbortedError
                site.wfile.write(f"{len(part):x}\r\n{part}\r\n".encode())
            site.wfile.write(b"0\r\n\r\n")

        return answer

    routes = {
        "api.openai.com/v1/chat/completions": stream(openai_parts()),
        "api.anthropic.com/v1/messages": stream(anthropic_parts()),
    }
    site = registries.serve(network, routes)
    packages = python_packages(user)
    user.env |= {"OPENAI_API_KEY": f"{VALUE}-o", "ANTHROPIC_API_KEY": f"{VALUE}-a"}
    flags = [f"--mount={packages}", "-e", f"PYTHONPATH={packages}", "--timeout=5m"]
    flags += ["--secret=OPENAI_API_KEY@api.openai.com"]
    flags += ["--secret=ANTHROPIC_API_KEY@api.anthropic.com"]
    process = user.start("run", *flags, "--", "/usr/bin/python3", "-c", SDKS)
    for word in WORDS * 2:
        assert process.stdout.readline().decode() == f"{word}\n", process.stderr.read().decode()
        printed.release()
    assert process.wait(DEADLINE) == 0
    to_openai, to_anthropic = site.requests
    assert to_openai.headers["Authorization"] == f"Bearer {VALUE}-o"
    assert to_anthropic.headers["Authorization"] == f"Bearer {VALUE}-a"
    assert json.loads(to_anthropic.body)["messages"][0]["content"] == "hi"
