import os
import shutil
import subprocess
import sys
from types import SimpleNamespace

import numpy as np
import pytest

from boxseek import BoxseekError
from boxseek.vision.cache import FeatureCache

SIZE = 100_000
TOKENS = np.random.default_rng(0).integers(-128, 128, (10, 100, 100), np.int8)


@pytest.fixture(autouse=True)
def root(tmp_path, monkeypatch):
    """A cache with room for three arrays."""
    monkeypatch.setenv("BOXSEEK_CACHE", str(tmp_path))
    monkeypatch.setenv("BOXSEEK_CACHE_GB", str(3.5 * SIZE / 1e9))
    return tmp_path / "features"


def fill(*keys, name="name"):
    cache = FeatureCache(name)
    cache.reserve(keys, SIZE)
    for key in cache.missing(keys):
        cache[key] = TOKENS
    return cache


def stored(root):
    return sorted(path.stem for path in root.rglob("*.npy"))


@pytest.mark.parametrize(
    "damage",
    [
        lambda whole: whole[:4096].ljust(len(whole), b"\0"),
        lambda whole: bytes(len(whole)),
        lambda whole: whole[:500] + bytes([whole[500] ^ 1]) + whole[501:],
        lambda whole: whole[:200],
        lambda whole: b"",
    ],
)
def test_a_damaged_file_is_missing_until_it_is_stored_again(root, damage):
    cache = fill("aa", "bb")
    [file] = root.rglob("aa.npy")
    file.write_bytes(damage(file.read_bytes()))
    assert cache.missing(["cc", "bb", "aa"]) == ["cc", "aa"]
    assert np.array_equal(fill("aa")["aa"], TOKENS)
    with pytest.raises(FileNotFoundError):
        cache["cc"]


def test_the_least_recently_used_go_first_whichever_version_wrote_them(root):
    fill("aa", "bb")
    (root / "older" / "cc").mkdir(parents=True)
    np.save(root / "older" / "cc" / "cc.npy", TOKENS)
    np.save(root / "older" / "cc" / "users.npy", TOKENS)
    for age, key in enumerate(["users", "aa", "cc", "bb"]):
        os.utime(next(root.rglob(f"{key}.npy")), (age, age))
    fill("aa")
    fill("dd", name="other")
    assert stored(root) == ["aa", "bb", "dd", "users"]


def test_what_a_live_run_needs_is_spared_until_it_ends(root):
    live = fill("aa", "bb", "cc")
    fill("dd", "ee", "ff", name="other")
    assert live.missing(["aa", "bb", "cc"]) == []
    del live
    fill("dd", "ee", "ff", name="other")
    assert stored(root) == ["dd", "ee", "ff"]


def test_a_killed_process_holds_nothing(root):
    fill("aa")
    hold = "from boxseek.vision.cache import *; c = FeatureCache('name'); c.reserve(['aa'], 1)"
    command = [sys.executable, "-c", f"{hold}; print(flush=True); input()"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
        holder.stdout.readline()
        fill("bb", "cc", "dd")
        assert "aa" in stored(root)
        holder.kill()
    fill("bb", "cc", "dd")
    assert "aa" not in stored(root)


def test_a_small_disk_is_cleared_if_that_helps_and_named_if_not(root, monkeypatch):
    fill("aa")
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=SIZE // 2))
    with pytest.raises(BoxseekError, match=rf"{root}: .* needs 0.000208 GB more"):
        fill("bb", "cc")
    assert stored(root) == ["aa"]
    fill("bb")
    assert stored(root) == ["bb"]


def test_a_cache_that_cannot_be_written_is_named(root):
    root.write_text("a file in the folder's place")
    with pytest.raises(BoxseekError, match=f"{root}: .*BOXSEEK_CACHE"):
        FeatureCache("name").reserve(["aa"], SIZE)


@pytest.mark.parametrize("limit", ["lots", "-1", "nan"])
def test_a_bad_limit_is_refused(monkeypatch, limit):
    monkeypatch.setenv("BOXSEEK_CACHE_GB", limit)
    with pytest.raises(BoxseekError, match="BOXSEEK_CACHE_GB"):
        fill("aa")
