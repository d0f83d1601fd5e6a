import glob
import os
import shutil
import subprocess
import tempfile

import pytest

PASSWORD = "s3cret-zqx"


@pytest.fixture(scope="session")
def postgres():
    """The URL of a server of the tests' own, which listens on a socket in its folder."""
    folders = os.pathsep.join([os.environ["PATH"], *glob.glob("/usr/lib/postgresql/*/bin")])  # noqa: PTH207
    if not (control := shutil.which("pg_ctl", path=folders)):
        pytest.skip("PostgreSQL is not installed.")
    user = (
        "nobody" if os.name == "posix" and os.geteuid() == 0 else None
    )  # It refuses to run as root.
    with tempfile.TemporaryDirectory(dir="/tmp") as home:
        with open(f"{home}/password", "w") as file:  # noqa: PTH123
            file.write(PASSWORD)
        if user:
            shutil.chown(home, user)

        def run(*words):
            subprocess.run(
                [control, "-s", "-D", f"{home}/data", *words], user=user, cwd=home, check=True
            )

        run(
            "init",
            "-o",
            f"-U tester -A scram-sha-256 -E UTF8 --no-locale -N --pwfile {home}/password",
        )
        run("start", "-l", f"{home}/log", "-o", f"-k {home} -h '' -F")
        yield f"postgresql://tester:{PASSWORD}@/postgres?host={home}"
        run("stop", "-m", "immediate")
