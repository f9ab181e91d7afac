"""Builds and opens the Debian package, for the tests."""

import subprocess

from operating import ROOT

PACKAGING = ROOT / "tools/packaging"
# The project has no licence or named copyright holder yet.
EXPECTED_COMPLAINT = "copyright-without-copyright-notice"


def output_of(*command, **options):
    return subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True, **options).stdout


class Deb:
    """`file` is the package, and `root` holds what it installs."""

    def __init__(self, folder, arch=None):
        self.arch = arch or output_of("dpkg", "--print-architecture").strip()
        output_of(PACKAGING / "build-deb.sh", self.arch, folder)
        (self.file,) = folder.glob("*.deb")
        self.root = folder / "root"
        output_of("dpkg-deb", "--raw-extract", self.file, self.root)

    def field(self, name):
        return output_of("dpkg-deb", "--field", self.file, name).strip()

    def lintian(self):
        """Its errors and warnings."""
        command = ["lintian", "--fail-on", "none", "--tag-display-limit", "0", self.file]
        report = output_of(*command, "--suppress-tags", EXPECTED_COMPLAINT)
        return report.splitlines()
