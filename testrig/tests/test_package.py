"""What the package for this machine holds. test_service.py installs it."""

import gzip
import re
import subprocess

import pytest
from debs import Deb, output_of
from operating import ROOT
from sboms import check_sbom

pytestmark = pytest.mark.timeout(1800)


@pytest.fixture(scope="module")
def deb(tmp_path_factory):
    return Deb(tmp_path_factory.mktemp("deb"))


def help_texts(program, *words):
    """Each command line's `--help`, by its words."""
    text = output_of(program, *words, "--help")
    yield (program.name, *words), text
    commands = text.partition("Commands:\n")[2].partition("\n\n")[0]
    for name in re.findall(r"^  (\S+)", commands, re.MULTILINE):
        if name != "help":
            yield from help_texts(program, *words, name)


def flags_in(help_text):
    return set(re.findall(r"^ {2,6}(?:-\w, )?(--[\w-]+)", help_text, re.MULTILINE))


def check_manuals(deb):
    share = deb.root / "usr/share"
    for program, section in (("ssppd", 8), ("ssppctl", 1)):
        for words, text in help_texts(deb.root / "usr/bin" / program):
            page = share / f"man/man{section}/{'-'.join(words)}.{section}.gz"
            roff = gzip.decompress(page.read_bytes()).decode().replace(r"\-", "-")
            assert "--help" in flags_in(text)
            assert {flag for flag in flags_in(text) if flag not in roff} == set(), page


def bash_offers(deb, *words):
    script = f"""
        source {deb.root}/usr/share/bash-completion/completions/{words[0]}
        COMP_WORDS=({" ".join(words)}) COMP_CWORD={len(words) - 1}
        _{words[0]} {words[0]} {words[-1]} {words[-2]}
        echo "${{COMPREPLY[@]}}"
    """
    return output_of("bash", "-c", script).split()


def test_the_package_is_complete(deb):
    """One test, so that parallel workers do not each build it."""
    depends = {clause.split()[0] for clause in deb.field("Depends").split(", ")}
    assert depends == {"libc6", "libgcc-s1", "libseccomp2", "libserialport0", "libssl3", "systemd"}

    assert re.search(r"libssl3 (\(.*?\)) \| libssl3t64 \1", deb.field("Depends"))

    check_manuals(deb)
    assert "provision" in bash_offers(deb, "ssppctl", "pro")
    assert bash_offers(deb, "ssppd", "--conf") == ["--config"]

    units = "".join(unit.read_text() for unit in (deb.root / "lib/systemd/system").iterdir())
    programs = re.findall(r"^Exec\w+=[-+]*/(\S+)", units, re.MULTILINE)
    assert {(deb.root / program).stat().st_mode & 0o777 for program in programs} == {0o755}

    crates = check_sbom(deb.root / "usr/share/doc/sspp", list((deb.root / "usr/bin").iterdir()))
    assert {"ssppctl", "sspp-appliance", "openssl", "rust-std"} < set(crates)
    assert not {"sspp-sim", "clap_mangen", "serde_derive", "cc"} & set(crates)

    examples = deb.root / "usr/share/doc/sspp/examples"
    for example in (ROOT / "configs").rglob("*.toml"):
        assert (examples / example.relative_to(ROOT / "configs")).is_file()
    # Whatever dpkg owns there, it may one day remove.
    assert not [*(deb.root / "etc/sspp").iterdir(), *(deb.root / "var/lib/sspp").iterdir()]


@pytest.mark.package
def test_lintian_finds_no_fault(deb):
    assert deb.lintian() == []


@pytest.mark.package
def test_fish_completes_a_flag(deb):
    script = deb.root / "usr/share/fish/vendor_completions.d/ssppctl.fish"
    command = f"source {script}; complete --do-complete 'ssppctl pair --prot'"
    assert output_of("fish", "--no-config", "-c", command).split()[0] == "--protocol"


@pytest.mark.package
def test_zsh_finds_its_completions(deb):
    folder = deb.root / "usr/share/zsh/vendor-completions"
    script = f"fpath+={folder}; autoload compinit; compinit -uD; autoload +X _ssppd _ssppctl"
    script += "; echo $_comps[ssppd] $_comps[ssppctl]"
    assert output_of("zsh", "-fec", script).split() == ["_ssppd", "_ssppctl"]


@pytest.mark.parametrize(("machine", "status"), [("armv6l", 1), ("armv7l", 0), ("aarch64", 0)])
def test_an_armv6_board_is_refused(tmp_path, machine, status):
    uname = tmp_path / "uname"
    uname.write_text(f"#!/bin/sh\necho {machine}\n")
    uname.chmod(0o755)
    preinst = ROOT / "tools/packaging/debian/preinst"
    assert subprocess.run([preinst, "install"], env={"PATH": tmp_path}).returncode == status
