"""Finding a backbone, against a Hub on loopback."""

import shutil
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from huggingface_hub import constants

from boxseek.common.errors import ModelError
from boxseek.common.files import digest
from boxseek.config.presets import PRESETS, build_config
from boxseek.runs.model import Card
from boxseek.vision.backbones import weights
from boxseek.vision.backbones.weights import Pin, checkpoint_of, read_checkpoint, revision_of

OLD, NEW = "a" * 40, "b" * 40
FILES = {OLD: b"the first upload", NEW: b"a later upload"}


class Hub(BaseHTTPRequestHandler):
    """Every repository has the same two commits. Every token has expired."""

    def do_HEAD(self):
        self.server.requests.append(self.path)
        is_served = "/resolve/" in self.path and "Authorization" not in self.headers
        commit = OLD if OLD in self.path else self.server.main
        content = FILES[commit] if is_served else b""
        self.send_response(200 if is_served else 401)
        self.send_header("X-Repo-Commit", commit)
        self.send_header("ETag", f'"{digest(content)}"')
        self.send_header("Content-Length", str(len(content)))
        self.end_headers()
        return content

    def do_GET(self):
        self.wfile.write(self.do_HEAD())

    def log_message(self, *_):
        pass


@pytest.fixture(autouse=True)
def hub(tmp_path, monkeypatch):
    with ThreadingHTTPServer(("127.0.0.1", 0), Hub) as server:
        server.requests, server.main = [], NEW
        url = f"http://127.0.0.1:{server.server_port}"
        template = url + "/{repo_id}/resolve/{revision}/{filename}"
        monkeypatch.setattr(constants, "ENDPOINT", url)
        monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", template)
        monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "hub"))
        monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
        monkeypatch.setitem(weights.PINS, "pinned", Pin(OLD, digest(FILES[OLD])))
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


def card(name, commit, **fields):
    config = build_config(overrides={"backbone.name": str(name)})
    sha256 = digest(FILES[commit])
    return Card(classes=["a"], confidence=0.5, backbone_sha256=sha256, config=config, **fields)


def test_every_presets_backbone_is_pinned():
    assert {build_config(preset).backbone.name for preset in PRESETS} <= weights.PINS.keys()


def test_a_pinned_backbone_ignores_later_uploads_and_is_fetched_once(hub):
    assert read_checkpoint("pinned") == FILES[OLD]
    hub.requests.clear()
    assert read_checkpoint("pinned") == checkpoint_of(card("pinned", OLD)) == FILES[OLD]
    assert revision_of("pinned", digest(FILES[OLD])) == OLD
    assert hub.requests == []


def test_any_other_backbone_is_fetched_at_the_revision_that_its_model_records(
    hub, tmp_path, monkeypatch
):
    monkeypatch.delitem(weights.PINS, "pinned")
    hub.main = OLD
    revision = revision_of("other", digest(read_checkpoint("other")))
    hub.main = NEW
    shutil.rmtree(tmp_path / "hub")
    with pytest.raises(ModelError, match="not the backbone's weights"):
        checkpoint_of(card("other", OLD))
    assert checkpoint_of(card("other", OLD, backbone_revision=revision)) == FILES[OLD]


def test_an_expired_token_does_not_block_a_public_file(monkeypatch):
    monkeypatch.setenv("HF_TOKEN", "expired")
    assert read_checkpoint("pinned") == FILES[OLD]


def test_a_damaged_download_is_fetched_again(tmp_path):
    read_checkpoint("pinned")
    [file] = tmp_path.glob("hub/*/snapshots/*/model.safetensors")
    file.chmod(0o600)
    file.write_bytes(bytes(len(FILES[OLD])))
    assert checkpoint_of(card("pinned", OLD)) == file.read_bytes() == FILES[OLD]


def test_a_backbone_whose_folder_is_gone_is_found_by_its_digest(tmp_path):
    gone = tmp_path / "gone"
    assert checkpoint_of(card(gone, OLD)) == FILES[OLD]  # by its pin
    with pytest.raises(ModelError, match=r"gone: is gone.*--backbone"):
        checkpoint_of(card(gone, NEW))
    read_checkpoint("other")
    assert checkpoint_of(card(gone, NEW)) == FILES[NEW]  # in the cache


def test_a_folder_that_is_named_must_hold_the_right_weights(tmp_path):
    (tmp_path / "model.safetensors").write_bytes(FILES[NEW])
    assert checkpoint_of(card("other", NEW), tmp_path) == FILES[NEW]
    with pytest.raises(ModelError, match="not the backbone's weights"):
        checkpoint_of(card("pinned", OLD), tmp_path)
