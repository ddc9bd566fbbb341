"""boxseek as users get it: installed outside the checkout, with no Redis on PATH."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import skimage.data
from PIL import Image

REPOSITORY = Path(__file__).parents[1]
SOURCES = ("boxseek", "actors", "cluster", "common", "learner", "replay")
IMPORT_EVERYTHING = """
import importlib, pkgutil, boxseek
for module in pkgutil.walk_packages(boxseek.__path__, "boxseek."):
    print(importlib.import_module(module.name).__file__)
"""


def run(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def checkout(tmp_path_factory):
    """A copy, so that building leaves nothing in the real one."""
    copy = tmp_path_factory.mktemp("checkout")
    for name in SOURCES:
        skipped = shutil.ignore_patterns("__pycache__")
        shutil.copytree(REPOSITORY / name, copy / name, symlinks=True, ignore=skipped)
    for name in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(REPOSITORY / name, copy)
    git = ["git", "-C", copy, "-c", "user.name=test", "-c", "user.email=test@example.com"]
    for command in (["init"], ["add", "."], ["commit", "--no-gpg-sign", "-m", "Test"]):
        run(*git, *command)
    return copy


def install(requirement, site):
    run(sys.executable, "-m", "pip", "install", "--no-deps", "--target", site, requirement)
    return {path.relative_to(site) for path in (site / "boxseek").rglob("*") if is_source(path)}


def is_source(path):
    return path.is_file() and "__pycache__" not in path.parts


@pytest.fixture(scope="module")
def from_wheel(checkout, tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    run(sys.executable, "-m", "build", "--outdir", folder, checkout)
    return folder / "site", install(next(folder.glob("*.whl")), folder / "site")


def test_the_wheel_holds_every_file_under_one_name(from_wheel):
    site, files = from_wheel
    expected = {
        Path(folder, name).relative_to(REPOSITORY)
        for folder, _, names in os.walk(REPOSITORY / "boxseek", followlinks=True)
        for name in names
        if is_source(Path(folder, name))
    }
    assert files == expected
    assert {path.name for path in site.iterdir() if path.suffix != ".dist-info"} == {
        "bin",
        "boxseek",
    }


def test_a_git_url_installs_the_same_files(checkout, from_wheel, tmp_path):
    assert install(f"git+{checkout.as_uri()}", tmp_path) == from_wheel[1]


def test_a_clone_without_symlinks_runs_and_installs_the_same_files(checkout, from_wheel, tmp_path):
    """Git for Windows writes each link as a plain file that holds its target."""
    clone = tmp_path / "clone"
    run("git", "clone", "--config", "core.symlinks=false", checkout, clone)
    assert (clone / "boxseek" / "common").is_file()
    located = "import boxseek.cluster.pool as pool; print(pool.__file__)"
    assert run(sys.executable, "-c", located, cwd=clone).strip() == str(clone / "cluster/pool.py")
    assert install(clone, tmp_path / "site") == from_wheel[1]


def test_the_installed_package_imports_runs_the_demo_and_predicts(from_wheel, tmp_path):
    site, _ = from_wheel
    elsewhere = {"cwd": tmp_path, "env": os.environ | {"PYTHONPATH": str(site), "PATH": ""}}
    modules = run(sys.executable, "-c", IMPORT_EVERYTHING, **elsewhere).splitlines()
    assert len(modules) > 50 and all(Path(module).is_relative_to(site) for module in modules)

    command = site / "bin" / "boxseek"
    result = json.loads(run(command, "demo", "--json", **elsewhere))
    assert result["map"] >= 0.85
    assert result["boxes"]["triggered"]["map"] >= 0.75, "the agent, not the seeds, finds the boxes"
    assert (tmp_path / "runs/demo-1/report.html").exists()

    Image.fromarray(skimage.data.chelsea()).save(tmp_path / "photo.jpg")
    found = json.loads(run(command, "predict", "photo.jpg", "--json", **elsewhere))
    assert [one["class"] for one in found] == ["cat"]
