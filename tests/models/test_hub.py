import base64
import hashlib
import json
import os
from http.server import BaseHTTPRequestHandler

import pytest
from helpers.commands import run_script
from helpers.images import ROOT
from helpers.servers import run_server

COMMIT = "c" * 40
ERROR_RESPONSES = {
    "missing": (404, "RepoNotFound"),
    "gated": (403, "GatedRepo"),
    "private": (401, ""),
    "forbidden": (403, ""),
}
SETUP_SCRIPT = """
import numpy, pytest, time
from ucldehaze import Dehazer, DehazeError
time.sleep = lambda _: None  # between the client's retries
bundled = Dehazer.from_pretrained()
"""


class HubHandler(BaseHTTPRequestHandler):
    """The part of the Hugging Face Hub that uploads and downloads use. Its branch moves on after the first file."""

    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        url = f"http://127.0.0.1:{self.server.server_port}/owner/model"
        response = {"url": url, "commitUrl": f"{url}/commit/{COMMIT}", "commitOid": COMMIT}
        if "/preupload/" in self.path:
            files = json.loads(body)["files"]
            response = {
                "files": [{"path": file["path"], "uploadMode": "regular", "shouldIgnore": False} for file in files]
            }
        elif "/commit/" in self.path:
            files = [line["value"] for line in map(json.loads, body.splitlines()) if line["key"] == "file"]
            self.server.files |= {file["path"]: base64.b64decode(file["content"]) for file in files}
        self.send_content(200, json.dumps(response).encode())

    def do_GET(self):
        if self.path.startswith("/api/models/"):
            siblings = [{"rfilename": name} for name in self.server.files]
            info = {"id": "owner/model", "private": self.server.is_private, "siblings": siblings, "sha": COMMIT}
            return self.send_content(200, json.dumps(info).encode())
        if "/resolve/" not in self.path:
            return self.send_content(404, b"")
        *_, repo, _, revision, name = self.path.split("/")
        if repo == "unstable" and name == "CREDITS.tsv":
            return self.send_content(503, b"")
        if repo in ERROR_RESPONSES or name not in self.server.files:
            status, code = ERROR_RESPONSES.get(repo, (404, "EntryNotFound"))
            return self.send_content(status, b"", {"X-Error-Code": code, "X-Repo-Commit": COMMIT})
        content = self.server.files[name] if revision == COMMIT or name == "config.json" else b"from a later commit"
        headers = {"X-Repo-Commit": COMMIT, "ETag": hashlib.sha256(content + repo.encode()).hexdigest()}
        return self.send_content(200, content, headers, is_truncated=repo == "truncated")

    do_HEAD = do_GET

    def send_content(self, status, content, headers=None, is_truncated=False):
        self.send_response(status)
        for name, value in ((headers or {}) | {"Content-Length": str(len(content))}).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(b"" if self.command == "HEAD" or is_truncated else content)

    def log_message(self, *arguments):
        pass


@pytest.fixture
def hub(tmp_path):
    """A loopback Hub. Its `run_client` uses a new process, since the client reads its settings at import."""
    with run_server(HubHandler) as server:
        defaults = {
            "HF_ENDPOINT": f"http://127.0.0.1:{server.server_port}",
            "HF_HOME": str(tmp_path),
            "HF_HUB_OFFLINE": "0",
        }
        defaults |= {"HF_HUB_DISABLE_XET": "1", "HF_HUB_DISABLE_PROGRESS_BARS": "1", "HF_HUB_VERBOSITY": "critical"}
        defaults |= {"HF_HUB_ETAG_TIMEOUT": "10"}
        server.files, server.is_private = {}, True
        server.run_client = lambda script, **variables: run_script(
            SETUP_SCRIPT + script, env=os.environ | defaults | variables
        )
        yield server


def add_bundled_model(hub):
    hub.files = {path.name: path.read_bytes() for path in (ROOT / "weights").iterdir() if path.is_file()}


def test_model_round_trips_with_its_card(hub):
    script = """
image = numpy.random.default_rng(0).integers(120, 200, (20, 20, 3), "uint8")
assert "/commit/" in bundled.push_to_hub("owner/model", token="test")
assert (Dehazer.from_pretrained("owner/model", revision="v1").dehaze(image) == bundled.dehaze(image)).all()
"""
    assert hub.run_client(script) == "completed"
    assert hub.files["README.md"] == (ROOT / "weights" / "README.md").read_bytes()


def test_private_upload_to_public_repository_is_refused(hub):
    hub.is_private = False
    assert "DehazeError: owner/model exists and is public" in hub.run_client(
        "bundled.push_to_hub('owner/model', token='test')"
    )
    assert hub.files == {}


def test_upload_keeps_existing_card(hub):
    hub.files["README.md"] = b"edited"
    assert hub.run_client("bundled.push_to_hub('owner/model', token='test')") == "completed"
    assert hub.files["README.md"] == b"edited"
    assert "model.safetensors" in hub.files


def test_download_failures_name_their_causes(hub):
    add_bundled_model(hub)
    script = """
causes = {"missing": "no such repository", "gated": "accept its terms", "private": "hf auth login"}
causes |= {"forbidden": "check its permissions", "truncated": "try again", "unstable": "try again"}
for name, cause in causes.items():
    with pytest.raises(DehazeError, match=f"^owner/{name} .*{cause}.*$"):
        Dehazer.from_pretrained(f"owner/{name}")
"""
    assert hub.run_client(script) == "completed"


@pytest.mark.parametrize(
    ("variables", "cause"), [({"HF_HUB_OFFLINE": "1"}, "offline mode is on"), ({"HF_HOME": __file__}, "set HF_HOME")]
)
def test_local_settings_are_named_as_cause(hub, variables, cause):
    add_bundled_model(hub)
    assert cause in hub.run_client("Dehazer.from_pretrained('owner/model')", **variables).splitlines()[-2]
