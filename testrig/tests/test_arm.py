"""The ARM packages, with their programs under qemu-user."""

import pytest
from debs import PACKAGING, Deb
from operating import PATIENT_SESSION

from sspp_rig import binaries, frames
from sspp_rig.link import DELTA, PROTOCOLS, SUITES

pytestmark = [pytest.mark.arm, pytest.mark.timeout(3600)]


@pytest.fixture(scope="module", params=["arm64", "armhf"])
def deb(request, tmp_path_factory):
    return Deb(tmp_path_factory.mktemp("deb"), request.param)


@pytest.fixture
def emulated(deb, tmp_path, monkeypatch):
    """Makes the rig run the package's programs. It runs this machine's for a name taken out."""
    programs = {name: tmp_path / name for name in ("ssppd", "ssppctl")}
    for name, script in programs.items():
        command = f"'{PACKAGING}/emulate.sh' {deb.arch} '{deb.root}/usr/bin/{name}'"
        script.write_text(f'#!/bin/sh\nexec {command} "$@"\n')
        script.chmod(0o755)
    find = binaries.find
    monkeypatch.setattr(binaries, "find", lambda name: str(programs.get(name) or find(name)))
    return programs


def poll(link):
    link.poll()
    link.devices.exchange(*frames.long_exchange(link.protocol))


@pytest.mark.usefixtures("emulated")
@pytest.mark.parametrize("suite", [*SUITES, DELTA])
@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_a_pair_passes_traffic(new_link, protocol, suite):
    # With this, no Modbus frame is released early, to be cut short if the emulator falls behind.
    speeds = {"baud": 19200, "plaintext_baud": 38400 if protocol == "modbus-rtu" else None}
    link = new_link(protocol, suite, **speeds, extra_config=PATIENT_SESSION)
    poll(link)
    assert [unit.stop() for unit in link.units] == [0, 0]


def test_it_talks_to_a_unit_of_this_machines_kind(new_link, emulated):
    link = new_link("dnp3", "compact", 19200, extra_config=PATIENT_SESSION)
    link.master_unit.stop()
    del emulated["ssppd"]
    link.master_unit.start()
    link.master_unit.wait_for_log("session opened")
    poll(link)


@pytest.mark.parametrize(
    ("release", "openssl"), [("bookworm", "libssl3"), ("trixie", "libssl3t64")]
)
def test_debian_has_all_that_the_package_depends_on(deb, tmp_path, release, openssl):
    assert {"sspp", "libc6", "libserialport0", openssl} <= deb.installs_on(release, tmp_path)


def test_lintian_finds_no_fault(deb):
    assert deb.lintian() == []
