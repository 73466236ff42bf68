"""A wheel and an install from a git URL, each run where the checkout cannot be seen."""

import importlib.util
import json
import os
import shutil
import site
import subprocess
import sys
import sysconfig
import venv
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import polars as pl
import pytest

ROOT = Path(__file__).parents[1]
# With the build tool at hand, nothing at all is downloaded.
BUILDING = [
    "--no-deps",
    *(["--no-build-isolation", "--no-index"] * bool(importlib.util.find_spec("hatchling"))),
]


def call(*command, **options):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, timeout=600, **options)
    assert done.returncode == 0, done.stderr
    return done.stdout


class Installation:
    """An environment of its own, which borrows this one's libraries but not its certune."""

    def __init__(self, folder):
        self.folder = folder
        venv.create(folder / "env", symlinks=os.name != "nt")
        paths = sysconfig.get_paths("venv", vars=dict.fromkeys(("base", "platbase"), str(folder / "env")))
        self.scripts, self.package = Path(paths["scripts"]), Path(paths["purelib"]) / "certune"
        # Python does not follow the .pth files of a folder that it finds in this way, such as an editable install's.
        (self.package.parent / "borrowed.pth").write_text("\n".join(site.getsitepackages()))
        self.variables = {
            name: value for name, value in os.environ.items() if name not in ("PYTHONPATH", "NUMBA_CACHE_DIR")
        }
        self.variables["XDG_CACHE_HOME"] = str(folder / "cache")

    def install(self, source):
        shutil.rmtree(self.package, ignore_errors=True)
        options = [*BUILDING, "--ignore-installed", "--no-compile"]
        call(self.scripts / "python", "-m", "pip", "install", *options, source, cwd=self.folder)
        where = "import certune; print(certune.__file__)"
        found = call(self.scripts / "python", "-Bc", where, cwd=self.folder, env=self.variables)
        assert Path(found.strip()).parent.resolve() == self.package.resolve()

    def certune(self, *arguments, **variables):
        return call(self.scripts / "certune", *arguments, cwd=self.folder, env=self.variables | variables)

    def contents(self):
        return {path: path.stat().st_mtime_ns for path in [self.package, *self.package.rglob("*")]}

    @contextmanager
    def read_only(self):
        """Root ignores permissions. So a file blocks each cache folder, and any other write is looked for."""
        blocks = [folder / "__pycache__" for folder in self.contents() if folder.is_dir()]
        for block in blocks:
            block.touch()
        before = self.contents()
        for path in before:
            path.chmod(0o555)
        try:
            yield
            assert self.contents() == before
        finally:
            for path in before:
                path.chmod(0o755)
            for block in blocks:
                block.unlink()


@pytest.fixture(scope="module")
def sources(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sources")
    project = folder / "project"
    shutil.copytree(ROOT / "src", project / "src", ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md", "LICENSE", ".gitignore"):
        shutil.copy(ROOT / name, project)
    author = ["-c", "user.name=test", "-c", "user.email=test@example.invalid", "-c", "commit.gpgsign=false"]
    for step in (["init"], ["add", "."], [*author, "commit", "-m", "Test"]):
        call("git", *step, cwd=project)
    call(sys.executable, "-m", "pip", "wheel", *BUILDING, "--wheel-dir", folder, project)
    return [next(folder.glob("certune-*.whl")), f"git+{project.as_uri()}"]


@pytest.mark.skipif(shutil.which("git") is None, reason="git is not on PATH")
def test_each_install_runs_the_main_job_even_when_read_only(sources, tmp_path, run):
    """One test, so that all four runs share one compilation of the kernels."""
    rng = np.random.default_rng(0)
    a, b, noise = rng.normal(size=(3, 900))
    pl.DataFrame({"shop": np.arange(900) // 15, "a": a, "b": b, "y": a + noise}).write_csv(tmp_path / "t.csv")
    job = ["tune", tmp_path / "t.csv", "--instance", "shop", "--target", "y", "--json"]
    expected, installation = json.loads(run(*job).out), Installation(tmp_path)

    def check(out, **variables):
        found = json.loads(installation.certune(*job, "--out", out, **variables))
        assert found["alpha"] == pytest.approx(expected["alpha"])
        assert found["certificate"]["risk"]["bound"] == pytest.approx(
            expected["certificate"]["risk"]["bound"]
        )
        assert "The worst held-out instances" in (tmp_path / out / "report.html").read_text(encoding="utf-8")

    for number, source in enumerate(sources):
        installation.install(source)
        assert (installation.package / "py.typed").exists()
        with installation.read_only():
            check(f"read-only-{number}")
        check(f"writable-{number}", NUMBA_CACHE_DIR=str(tmp_path / "cache" / "numba"))


def test_a_write_to_the_read_only_package_is_noticed(tmp_path):
    installation = Installation(tmp_path)
    installation.package.mkdir()
    with pytest.raises((PermissionError, AssertionError)), installation.read_only():
        (installation.package / "cache.bin").write_text("written")
