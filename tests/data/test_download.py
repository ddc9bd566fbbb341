import hashlib
import tarfile
import threading
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler

import pytest

from boxseek.common.errors import DataError
from boxseek.data import download
from boxseek.data.loading import load_dataset
from tests.data.writers import CAT, DOG, scenes_of, write_voc


@pytest.fixture
def archives(tmp_path, monkeypatch):
    """Two small archives, served from loopback in place of the official ones."""
    files, checksums = [], {}
    for split, scenes in {"trainval": {"a": [CAT]}, "test": {"b": [DOG]}}.items():
        files.append(tmp_path / f"{split}.tar")
        with tarfile.open(files[-1], "w") as archive:
            archive.add(write_voc(tmp_path / split, scenes, **{split: scenes}), "VOCdevkit/VOC2007")
        checksums[files[-1].name] = f"md5:{hashlib.md5(files[-1].read_bytes()).hexdigest()}"
    server = HTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path))
    threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
    monkeypatch.setattr(download, "VOC2007_URL", f"http://127.0.0.1:{server.server_port}")
    monkeypatch.setattr(download, "VOC2007_ARCHIVES", checksums)
    monkeypatch.setenv("BOXSEEK_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.chdir(tmp_path)
    yield files
    server.shutdown()
    server.server_close()


def test_both_archives_are_merged_and_fetched_once(archives, capsys):
    assert scenes_of(load_dataset("voc2007", "test")) == {"b": [DOG]}
    for archive in archives:
        archive.unlink()
    assert scenes_of(load_dataset("voc2007", "trainval")) == {"a": [CAT]}
    assert capsys.readouterr().out == ""


def test_a_failed_download_leaves_no_data_set_and_can_be_finished(archives):
    content = archives[1].read_bytes()
    archives[1].write_bytes(content[:-1])
    with pytest.raises(DataError, match=r"test\.tar.*checksum"):
        load_dataset("voc2007")
    archives[1].unlink()
    with pytest.raises(DataError, match=r"test\.tar.*404"):
        load_dataset("voc2007")
    archives[0].unlink()
    archives[1].write_bytes(content)
    assert len(load_dataset("voc2007")) == 2


def test_an_archive_writes_nothing_outside_its_folder(archives, tmp_path):
    with tarfile.open(archives[0], "w") as archive:
        link = tarfile.TarInfo("link")
        link.type, link.linkname = tarfile.SYMTYPE, str(tmp_path)
        for member in (link, tarfile.TarInfo("link/escaped"), tarfile.TarInfo("../escaped")):
            archive.addfile(member)
    checksum = hashlib.md5(archives[0].read_bytes()).hexdigest()
    download.VOC2007_ARCHIVES[archives[0].name] = f"md5:{checksum}"
    with pytest.raises(DataError, match="leads outside"):
        load_dataset("voc2007")
    assert not (tmp_path / "escaped").exists()
    assert not (tmp_path / "cache/datasets/escaped").exists()
