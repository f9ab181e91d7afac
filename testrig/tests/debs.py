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

    def installs_on(self, release, folder):
        """The packages that apt would put on an empty system of that Debian release."""
        (folder / "lists/partial").mkdir(parents=True)
        (folder / "status").touch()
        settings = {
            "APT::Architecture": self.arch,
            "APT::Architectures": self.arch,
            "APT::Sandbox::User": output_of("id", "-un").strip(),
            "Dir::Cache": folder,
            "Dir::State::Lists": folder / "lists",
            "Dir::State::status": folder / "status",
        }
        apt = ["apt-get", "-q", *(f"-o{name}={value}" for name, value in settings.items())]
        output_of(*apt, "update")
        mirrors = output_of(*apt, "indextargets", "--format", "$(REPO_URI)", "Label: Debian")
        (folder / "sources.list").write_text(f"deb {mirrors.split()[0]} {release} main\n")
        apt += [f"-oDir::Etc::SourceList={folder}/sources.list", "-oDir::Etc::SourceParts=-"]
        output_of(*apt, "update")
        plan = output_of(*apt, "install", "--simulate", self.file).splitlines()
        return {line.split()[1] for line in plan if line.startswith("Inst ")}

    def lintian(self):
        """Its errors and warnings."""
        command = ["lintian", "--fail-on", "none", "--tag-display-limit", "0", self.file]
        report = output_of(*command, "--suppress-tags", EXPECTED_COMPLAINT)
        return report.splitlines()
