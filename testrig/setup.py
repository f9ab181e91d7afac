"""Puts the Rust programs into the wheel. An editable install uses the checkout's own build."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

from setuptools import Distribution, setup
from setuptools.command.bdist_wheel import bdist_wheel
from setuptools.command.build_py import build_py
from setuptools.errors import SetupError

WORKSPACE = Path(__file__).resolve().parents[1]


def built_programs() -> list[str]:
    if not (WORKSPACE / "Cargo.toml").is_file():
        raise SetupError("the rig builds only inside a whole checkout: use `pip wheel ./testrig`")
    if shutil.which("cargo") is None:
        raise SetupError("cargo is missing: run ./setup.sh in a checkout, or install a built wheel")
    command = [
        "cargo",
        "build",
        "--release",
        "--locked",
        "--message-format=json-render-diagnostics",
    ]
    build = subprocess.run(command, cwd=WORKSPACE, stdout=subprocess.PIPE, text=True, check=False)
    if build.returncode != 0:
        raise SetupError("cargo failed; ./setup.sh in a checkout installs what it needs")
    messages = map(json.loads, build.stdout.splitlines())
    return [message["executable"] for message in messages if message.get("executable")]


class BuildWithPrograms(build_py):
    def run(self) -> None:
        # A module that has left the source must not live on in the next wheel.
        shutil.rmtree(Path(self.build_lib, "sspp_rig"), ignore_errors=True)
        super().run()
        if not self.editable_mode:
            folder = Path(self.build_lib, "sspp_rig", "bin")
            folder.mkdir()
            for program in built_programs():
                shutil.copy(program, folder)
            commit = subprocess.check_output(["sh", WORKSPACE / "tools/commit/commit.sh"])
            folder.with_name("commit.txt").write_bytes(commit)


class WheelForAnyPython(bdist_wheel):
    """The programs tie it to a platform, but not to a version of Python."""

    def get_tag(self) -> tuple[str, str, str]:
        return "py3", "none", super().get_tag()[2]

    def write_wheelfile(self, wheelfile_base: str, *others: str) -> None:
        """Adds the SBOM of the programs, and their dependencies' licences."""
        super().write_wheelfile(wheelfile_base, *others)
        programs = [path.name for path in Path(self.bdist_dir).glob("sspp_rig/bin/*")]
        # An editable install has none.
        if not programs:
            return
        package = ["--package", self.distribution.get_name(), self.distribution.get_version()]
        script, out = WORKSPACE / "tools/packaging/sbom.py", Path(wheelfile_base, "sboms")
        subprocess.run([sys.executable, script, *programs, *package, "--out", out], check=True)


class PlatformDistribution(Distribution):
    def has_ext_modules(self) -> bool:
        return True


setup(
    cmdclass={"build_py": BuildWithPrograms, "bdist_wheel": WheelForAnyPython},
    distclass=PlatformDistribution,
)
