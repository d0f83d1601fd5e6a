import os
import subprocess
import sys
import zipfile
from pathlib import Path

ROOT = Path(__file__).parents[2]


def test_the_wheel_runs_the_example_beside_packages_with_common_names(tmp_path):
    build = [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path]
    subprocess.run(build, cwd=ROOT, check=True, capture_output=True)
    zipfile.ZipFile(next(tmp_path.glob("*.whl"))).extractall(tmp_path / "site")
    stubs = [*ROOT.glob("sem_tools/**/*.pyi"), *ROOT.glob("graphs/**/*.pyi")]
    assert len(list((tmp_path / "site").rglob("*.pyi"))) == len(stubs) > 0
    for name in ("graphs", "sandbox", "cli", "mcp_server"):
        (tmp_path / name).mkdir()
        (tmp_path / name / "__init__.py").write_text("raise RuntimeError('the wrong package')")
    script = (
        "import sys, sem_cli, sem_tools; sem_cli.main(['example'])\n"
        "print(sem_tools.__file__, 'torch' in sys.modules)"
    )
    environment = {**os.environ, "PYTHONPATH": str(tmp_path / "site")}
    ran = subprocess.run(
        [sys.executable, "-c", script],
        cwd=tmp_path,
        env=environment,
        capture_output=True,
        text=True,
    )
    assert "of the error removed" in ran.stdout, ran.stdout + ran.stderr
    assert ran.stdout.endswith(f"{tmp_path}/site/sem_tools/__init__.py False\n")
    assert (tmp_path / "sem-tools-out" / "report.html").exists()


def test_the_example_script_runs(tmp_path, confined):
    ran = subprocess.run(
        [sys.executable, ROOT / "examples/study.py"], cwd=tmp_path, capture_output=True, text=True
    )
    assert "Trial 1" in ran.stdout, ran.stderr
    assert "x0_times_x1" in (tmp_path / "sem-tools-out/features.py").read_text()
