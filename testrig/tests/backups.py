"""Backups, as the `age` program and Python's tarfile see them."""

import io
import subprocess
import tarfile


class AgeKey:
    def __init__(self, path):
        subprocess.run(["age-keygen", "-o", path], check=True, capture_output=True)
        self.path = path
        self.public = subprocess.check_output(["age-keygen", "-y", path], text=True).strip()

    def encrypt(self, octets):
        return subprocess.check_output(["age", "-r", self.public], input=octets)

    def open(self, backup):
        return unpack(subprocess.check_output(["age", "-d", "-i", self.path, backup]))

    def configure(self, config, backup):
        with config.open("a") as file:
            file.write(f'\n[backup]\nrecipients = ["{self.public}"]\nfile = "{backup}"\n')


def unpack(archive):
    with tarfile.open(fileobj=io.BytesIO(archive)) as tar:
        return {member.name: tar.extractfile(member).read() for member in tar}


def unit_files(folder):
    """Its config and keys."""
    paths = (path for path in folder.rglob("*") if path.suffix in (".toml", ".key", ".prepared"))
    return {str(path.relative_to(folder)): path.read_bytes() for path in paths}
