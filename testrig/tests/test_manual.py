"""Follows the README and the technician's pages, as written, with real daemons on one line."""

import re
import shlex
import shutil

import manual
import pytest
from machines import BAUD, Line, Machine

from sspp_rig.background import in_background

SITES = {"North Pump": 10, "Reservoir": 20, "Mill Road": 30}
RESERVOIR, EAST_TANK = SITES["Reservoir"], 40
CONFIG = "etc/sspp/line4/ssppd.toml"
STATUS = "sudo ssppctl status"


class Technician:
    """Takes the blocks in order. Each must name the machine that the test expects."""

    def __init__(self, folder, stack):
        self.folder, self.stack = folder, stack
        self.line = Line([*SITES.values(), EAST_TANK], stack)
        self.workstation = Machine(folder / "workstation", stack)
        self.units = {}
        self.blocks = {
            page: manual.shell_blocks(manual.parse(manual.path_of(page)))
            for page in manual.TECHNICIANS_PAGES
        }

    @property
    def master(self):
        return self.units[Line.MASTER]

    def block(self, page, machine):
        block = self.blocks[page].pop(0)
        assert block.startswith(f"# On {machine}\n"), f"{page}.md has a new block:\n{block}"
        return block

    def at_master(self, page):
        return self.master.run(self.block(page, "the master unit"))

    def new_board(self, name):
        board = Machine(self.folder / name, self.stack)
        shutil.copy(self.workstation.home / "dist/sspp_0_arm64.deb", board.home)
        board.run(self.installing)
        return board

    def set_up(self, board, address, block):
        """Gives it the ports of the device with this address, in place of any other board."""
        if address in self.units:
            self.units[address].switch_off()
        self.units[address] = board
        for name, ports in (("PLAIN", self.line.plaintext_ports), ("LINE", self.line.line_ports)):
            (board.disk / name).symlink_to(ports[address])
            block = block.replace(f" {name}", f" {shlex.quote(str(board.disk / name))}")
        # The temporary folder may be in memory.
        assert "warning" not in board.run(block).replace("warning: a key will not be rotated", "")

    def set_up_site(self, source, folder, address):
        name = folder.rpartition("/")[2]
        source.give(folder, board := self.new_board(name.replace(" ", "-")))
        self.set_up(board, address, self.setting_up.replace("Reservoir", shlex.quote(name)))

    def commission(self):
        self.workstation.run(self.block("install", "the workstation"))
        self.installing = self.block("install", "each unit")
        for _ in ("the site list", "the folders"):
            self.workstation.run(self.block("commission", "the workstation"))
        self.workstation.give("line4/master", board := self.new_board("master"))
        self.set_up(board, Line.MASTER, self.block("commission", "the master unit"))
        self.setting_up = self.block("commission", "each field unit")
        # The master goes on polling during the cut-over.
        self.line.polled = tuple(SITES.values())
        for name, address in SITES.items():
            self.set_up_site(self.workstation, f"line4/{name}", address)
        self.line.expect_answers(*SITES.values())
        ping, *status = self.master.wait_for(
            self.block("commission", "the master unit"), expected("commission", "state: ok")
        ).splitlines()
        assert ping.startswith(expected("commission", "Reservoir: answered in"))
        assert status[1].strip() == "state: ok"


def expected(page, words):
    """What the page tells its reader to look for, or to type."""
    assert words in manual.code(*manual.parse(manual.path_of(page)))
    return words


@pytest.fixture
def technician(tmp_path, stack):
    technician = Technician(tmp_path, stack)
    technician.commission()
    return technician


def test_the_readme_protects_a_link(tmp_path, stack):
    workstation = Machine(tmp_path, stack)
    (block,) = manual.shell_blocks(manual.section("README", "Protect a link"))
    assert block.startswith("# On a workstation\n")
    workstation.run(block)
    for end in ("master", "field"):
        assert "suite compact" in workstation.run(f"ssppctl check --config link1/{end}/ssppd.toml")


def test_a_line_is_commissioned_and_operated(technician):
    line, master = technician.line, technician.master
    screen = technician.at_master("operate")
    example = manual.find(manual.section("operate", "Check the line"), "fence")[1].content
    for pattern in (r"^master unit .*, up", r"^site  .*"):
        shown, promised = (re.search(pattern, text, re.M)[0].split() for text in (screen, example))
        assert shown == promised

    assert technician.at_master("operate").splitlines()[1].split()[:2] == ["line4", "master"]

    printed = technician.workstation.run(technician.block("operate", "the workstation"))
    (stick := master.disk / "mnt/backup").mkdir()
    block = technician.block("operate", "the master unit")
    *setting_up, rotating = block.replace("PUBLIC-KEY", printed.split()[-1]).splitlines()
    master.run("\n".join(setting_up))
    report = master.wait_for(rotating, expected("operate", "rotated"))
    assert expected("operate", "backup: current") in master.run(STATUS)
    assert {f"{site}: rotated" for site in SITES} <= set(report.splitlines())
    line.expect_answers(*SITES.values())

    with (master.disk / CONFIG).open("a") as config:
        config.write("\n[alarms]\nkey_age_days = 400\n")
    # This machine has no journal.
    record, report = technician.at_master("operate").splitlines()
    assert record.endswith('alarms.key_age_days none -> "400"')
    assert report == "reloaded: new time limits"

    technician.at_master("operate")
    technician.set_up_site(master, "east-tank", EAST_TANK)
    technician.at_master("operate")
    line.polled += (EAST_TANK,)
    line.expect_answers(EAST_TANK)

    technician.units[RESERVOIR].switch_off()
    technician.at_master("operate")
    master.give("spare", spare := technician.new_board("spare"))
    technician.set_up(spare, RESERVOIR, technician.block("operate", "the new field unit"))
    line.expect_answers(RESERVOIR)

    master.switch_off()
    technician.workstation.give("backup-key.txt", new_master := technician.new_board("new-master"))
    shutil.move(stick, new_master.disk / "mnt")
    technician.set_up(new_master, Line.MASTER, technician.block("operate", "the new master unit"))
    line.expect_answers(*line.polled)

    technician.at_master("operate")
    line.expect_silence(EAST_TANK)
    new_master.wait_for(STATUS, "problem: " + expected("operate", "unknown address"))
    line.polled = tuple(SITES.values())
    line.expect_answers(*SITES.values())

    looking = technician.block("troubleshoot", "the master unit")
    views = new_master.wait_for(looking, "\nsite Reservoir, unit")
    assert f"dropped a frame of address {EAST_TANK}" in views
    assert not any(technician.blocks.values()), "the test does not know where to run these"


def test_one_site_is_bypassed_and_protected_again(technician):
    line, master, unit = technician.line, technician.master, technician.units[RESERVOIR]
    steps = manual.find(manual.section("troubleshoot", "Emergency bypass"), "list_item")
    (path,), (peer, clear, *deleted), (_, topology), (restart,) = map(manual.code, steps)
    config = master.disk / path.lstrip("/")
    copy = config.read_text()

    # Its unit stays on, with a line that leads nowhere.
    move_line_cable(unit, line.new_cable().a)
    to_unit = line.plug_device(RESERVOIR, line.line_ports[RESERVOIR])
    tables = re.split(r"(?m)^(?=\[)", re.sub(r"(?m)^topology = .*", topology, copy))
    (own,) = (table for table in tables if table.startswith(peer) and "Reservoir" in table)
    bypassed = re.sub(rf"(?m)^({'|'.join(deleted)}) = .*\n", "", own.replace(peer, clear))
    config.write_text("".join(tables).replace(own, bypassed))
    master.run(restart)
    line.expect_answers(*SITES.values())
    master.wait_for(STATUS, "state: ok")

    line.plug_device(RESERVOIR, to_unit)
    move_line_cable(unit, line.line_ports[RESERVOIR])
    config.write_text(copy)
    master.run(restart)
    line.expect_answers(*SITES.values())
    master.wait_for(STATUS, "state: ok")


def move_line_cable(unit, port):
    """A pseudo-terminal cannot be moved, so the unit restarts on another."""
    (unit.disk / "LINE").unlink()
    (unit.disk / "LINE").symlink_to(port)
    unit.run("sudo systemctl restart ssppd@line4")


def at_half_speed(octets):
    """What a UART makes of 8N1 characters that come at twice its own speed."""
    bits = "".join(f"0{f'{octet:08b}'[::-1]}1" for octet in octets)
    characters = re.findall("0.{18}", bits)
    return bytes(int(character[3:18:2][::-1], 2) for character in characters)


def test_a_wrong_speed_shows_at_its_site(technician, stack):
    """A pseudo-terminal has no speed, so the test garbles the line for that unit."""
    line, master, unit = technician.line, technician.master, technician.units[RESERVOIR]
    rows = manual.tables(manual.section("troubleshoot", "One site does not answer"))[0]
    ((words, _, remedy),) = (row for row in rows if "wrong speed" in manual.text(row[1]))
    (at_master,), (command, at_site) = manual.code(words), manual.code(remedy)
    slow = line.new_cable(BAUD // 2)

    def garble(done):
        while not done.wait(0.2):
            if heard := at_half_speed(line.cable.carried("a")):
                line.cable.forget()
                slow.inject("a", heard)

    config = unit.disk / CONFIG
    right = config.read_text()
    config.write_text(
        re.sub(r"(?s)(\[ciphertext\].*?^baud = )\d+", rf"\g<1>{BAUD // 2}", right, flags=re.M)
    )
    assert config.read_text() != right
    line.cable.forget()
    with in_background(garble):
        move_line_cable(unit, slow.b)
        unit.wait_for(f"sudo ssppctl {command}", f"\n  problem: {at_site}")
        master.wait_for(STATUS, f"\n  problem: at Reservoir: {at_master}")

    config.write_text(right)
    move_line_cable(unit, line.line_ports[RESERVOIR])
    line.expect_answers(*SITES.values())
