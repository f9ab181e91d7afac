"""`ssppctl provision`."""

import re
import resource
import shutil
import signal
import stat
import tomllib
from pathlib import Path

import pytest
from operating import edit
from units import image, read, refusal, rotate, ssppctl, write_format_1

HEADER = "site,scada_addresses,mode\n"
SITES = HEADER + 'North Pump,10,protected\nSüd,"5, 20-22",\nWeir,40,clear\n'


class Line:
    """A site list, and the folder that is made from it."""

    def __init__(self, run, folder):
        self.run, self.list, self.out = run, folder / "sites.csv", folder / "line"

    def attempt(self, sites, *flags, protocol="dnp3", baud=9600, **options):
        self.list.write_bytes(sites if isinstance(sites, bytes) else sites.encode())
        link = ["--protocol", protocol, "--baud", str(baud), *flags] if protocol else flags
        return self.run("ssppctl", "provision", self.list, *link, "--out", self.out, **options)

    def make(self, *arguments, **options):
        result = self.attempt(*arguments, **options)
        assert result.returncode == 0, result.stderr
        return result

    def refusal(self, *arguments, status=1, **options):
        before = self.contents(), self.out.exists()
        result = self.attempt(*arguments, **options)
        assert result.returncode == status, result.stderr
        assert (self.contents(), self.out.exists()) == before
        return result.stderr

    def contents(self):
        return {
            str(path.relative_to(self.out)): path.read_bytes() if path.is_file() else None
            for path in self.out.rglob("*")
        }

    def config(self, unit):
        return tomllib.loads((self.out / unit / "ssppd.toml").read_text(encoding="utf-8"))

    def check(self, unit):
        result = self.run("ssppctl", "check", "--config", self.out / unit / "ssppd.toml")
        assert result.returncode == 0, result.stderr
        return result.stdout

    def keys(self):
        """Each protected site's key, once both ends are seen to agree."""
        keys = {}
        for peer in self.config("master")["peer"]:
            text = (self.out / "master" / peer["key_file"]).read_text()
            assert (self.out / peer["site"] / "link.key").read_text() == text
            assert self.config(peer["site"])["address"] == peer["address"]
            keys[peer["site"]] = tomllib.loads(text)["key"]
        return keys

    def sites(self):
        master = self.config("master")
        return {
            kind: {site["site"]: site["scada_addresses"] for site in master.get(kind, [])}
            for kind in ("peer", "clear")
        }


@pytest.fixture
def line(run, tmp_path):
    return Line(run, tmp_path)


def test_each_protected_site_gets_a_folder_and_its_own_private_key(line):
    result = line.make(SITES, umask=0)
    files = [name for name, data in line.contents().items() if data is not None]
    assert {name: stat.S_IMODE((line.out / name).stat().st_mode) for name in files} == {
        "master/ssppd.toml": 0o644,
        "master/keys/North Pump.key": 0o600,
        "master/keys/Süd.key": 0o600,
        "North Pump/ssppd.toml": 0o644,
        "North Pump/link.key": 0o600,
        "Süd/ssppd.toml": 0o644,
        "Süd/link.key": 0o600,
    }
    keys = set(line.keys().values())
    assert len(keys) == 2
    assert not any(key in result.stdout + result.stderr for key in keys)
    assert "can command (1): Weir\n" in result.stdout


def test_the_configs_describe_one_mixed_line(line):
    line.make(SITES, "--broadcast", "group", "--duplex", "half")
    master = line.config("master")
    assert master["peer"] == [
        {"site": "Süd", "address": 7, "scada_addresses": "5, 20-22", "key_file": "keys/Süd.key"},
        {
            "site": "North Pump",
            "address": 12,
            "scada_addresses": "10",
            "key_file": "keys/North Pump.key",
        },
    ]
    assert master["clear"] == [{"site": "Weir", "scada_addresses": "40"}]
    assert line.config("Süd")["peer"] == [{"address": 1, "key_file": "link.key"}]
    units = {"master": "master unit 1,", "Süd": "field unit 7,", "North Pump": "field unit 12,"}
    for unit, summary in units.items():
        checked = line.check(unit)
        assert summary in checked
        assert "mixed, half duplex, group broadcast" in checked


def test_a_modbus_units_address_reads_as_no_address_and_no_function(line):
    line.make("site,scada_addresses\nlowest,1\nhighest,255\n", protocol="modbus-rtu")
    assert [line.config(unit)["address"] for unit in ("lowest", "highest")] == [0xF801, 0xF8FF]


def test_the_defaults_are_protected_compact_and_with_broadcasts(line):
    line.make("site,scada_addresses\nlowest,0\nhighest,65519\nself,65532\n")
    for unit, address in {"master": 1, "lowest": 2, "highest": 65521, "self": 65534}.items():
        config = line.config(unit)
        assert (config["address"], config["broadcast"]) == (address, "per-site")
        assert config["suite"] == "compact"
        assert config["ciphertext"]["topology"] == "multi-drop"
        line.check(unit)


@pytest.mark.parametrize("protocol", ["dnp3", "modbus-rtu", "modbus-ascii"])
def test_the_example_list_makes_a_line(line, protocol):
    line.make((Path(__file__).parents[2] / "configs/sites.csv").read_bytes(), protocol=protocol)
    assert len(line.keys()) == 3
    for unit in ["master", *line.keys()]:
        assert protocol in line.check(unit)


def many_sites(count):
    return HEADER + "".join(f"Site {n},{n},\n" for n in range(10, 10 + count))


@pytest.mark.parametrize("mode", ["group", "per-site", "signed"])
def test_every_unit_gets_the_broadcast_mode(line, mode):
    line.make(SITES, "--broadcast", mode)
    for unit in ["master", *line.keys()]:
        assert line.config(unit)["broadcast"] == mode
        assert f"{mode} broadcast" in line.check(unit)


@pytest.mark.parametrize(
    ("count", "mode", "baud", "words"),
    [
        (30, "per-site", 1200, ["30 sites", "3042 ms", "use the broadcast mode signed"]),
        (129, "per-site", 9600, ["no room for 129 sites", "use the broadcast mode signed"]),
        (2, "signed", 300, ["4267 ms", "use the broadcast mode per-site"]),
        (9, "signed", 300, ["raise max_delay_ms", "any field unit forge"]),
    ],
)
def test_a_mode_that_is_too_slow_is_refused_with_one_that_fits(line, count, mode, baud, words):
    message = line.refusal(many_sites(count), "--suite", "1", "--broadcast", mode, baud=baud)
    assert [word for word in words if word not in message] == [], message


def test_clear_drops_take_no_slot_and_a_longer_delay_limit_makes_room(line):
    flags = "--suite", "1", "--broadcast", "per-site"
    clear = "".join(f"Weir {n},{n},clear\n" for n in range(400, 410))
    line.make(many_sites(25) + clear, *flags, baud=1200)
    line.check("master")
    # The clear copy takes as long as four slots.
    assert "26 sites" in line.refusal(many_sites(26) + clear, *flags, "--force", baud=1200)
    line.make(many_sites(30), *flags, "--max-delay-ms", "4000", "--force", baud=1200)
    for unit in ("master", "Site 39"):
        assert line.config(unit)["session"]["max_delay_ms"] == 4000
        line.check(unit)


@pytest.mark.parametrize(
    ("sites", "baud", "flags", "mode", "max_delay_ms"),
    [
        (many_sites(7), 1200, "", "per-site", None),
        (many_sites(8), 1200, "", "signed", None),
        (many_sites(7), 1200, "--suite 1", "signed", None),
        (many_sites(4), 1200, "--tag-bytes 16", "signed", None),
        (many_sites(8) + "Weir,40,clear", 600, "", "signed", None),
        (many_sites(1), 300, "", "per-site", 4300),
        (many_sites(8) + "Weir,40,clear", 300, "", "signed", 5600),
        (many_sites(8), 1200, "--keying rts --cts-timeout-ms 2000", "signed", 3100),
        (many_sites(2), 300, "--max-delay-ms 3000", "per-site", 3000),
        (many_sites(2), 300, "--broadcast off", "off", None),
    ],
    ids=lambda value: value.count("\n") if str(value).startswith(HEADER) else None,
)
def test_the_default_mode_is_the_shorter_safe_one_with_room_to_grow(
    line, sites, baud, flags, mode, max_delay_ms
):
    report = line.make(sites, *flags.split(), baud=baud).stdout
    for unit in ("master", "Site 10"):
        config = line.config(unit)
        assert config["broadcast"] == mode
        assert config.get("session", {}).get("max_delay_ms") == max_delay_ms
        line.check(unit)
    assert ("max_delay_ms is" in report) == (max_delay_ms not in (None, 3000))
    assert ("Broadcasts are dropped" in report) == (mode == "off")


def test_a_delay_limit_that_is_given_is_not_raised(line):
    assert "raise max_delay_ms" in line.refusal(many_sites(8), "--max-delay-ms", "3000", baud=300)


def test_an_unknown_broadcast_mode_is_refused_with_the_choices(line):
    assert "per-site" in line.refusal(SITES, "--broadcast", "ecdsa", status=2)


def test_contradictory_flags_write_nothing(line):
    assert "--carrier-sense: " in line.refusal(SITES, "--carrier-sense")


SAVED_FORMS = {
    "bom and crlf": "\ufeff" + SITES.replace("\n", "\r\n"),
    "cr": SITES.replace("\n", "\r"),
    "no final newline": SITES.rstrip(),
    "title and empty rows": '"Line 4, east",,\n\n' + SITES.replace("\n", "\n,,\n \n"),
    "semicolons": "\ufeffsep=;\r\nSites, east;;\r\n Site ;SCADA Addresses;MODE\r\n;;;\r\n"
    "North Pump;10;Protected\r\nSüd;5, 20-22;\r\nWeir;40;CLEAR\r\n;;;\r\n",
    "tabs": "site\tscada-addresses\tmode\nNorth Pump\t10\nSüd\t5;20-22\nWeir\t40\tclear\n",
    "other columns and order": ",Mode,Notes,SCADA Addresses,Site,\n"
    ',clear,"a ""weir"",\nwet",40,Weir,moved\n,,7,"20-22\n5",Süd,\n,,,10,North Pump,\n',
    "columns like mode": "site,scada_addresses,modem,model,mode\nNorth Pump,10,Bell 202,RTU 5,\n"
    "Süd,5 20-22,,clear,protected\nWeir,40,,,clear\n",
    "quotes": '"site", "scada_addresses","mode"\n"North Pump", "10",""\n'
    'Süd,"5,20-22"\n"Weir","40","clear",\n',
    "no-break spaces": "site,SCADA\xa0Addresses,mode\xa0\nNorth\xa0Pump\xa0,\xa010,\n"
    'Süd,"5,\xa020\xa0\u2013\xa022",\xa0\nWeir,40,clear\xa0\n',
    "number formats": HEADER + 'North Pump,10.0,\nSüd,\'5 20-22,\nWeir,="40",clear\n',
}


@pytest.mark.parametrize("form", SAVED_FORMS)
def test_a_list_reads_the_same_however_it_was_saved(line, form):
    line.make(SAVED_FORMS[form])
    peers = {"North Pump": "10", "Süd": "5, 20-22"}
    assert line.sites() == {"peer": peers, "clear": {"Weir": "40"}}


@pytest.mark.parametrize(
    ("sites", "named"),
    [
        (SITES + "b,21-30", 'row 5: address 21 is also in row 3, "Süd"'),
        (SITES + "b,40", 'row 5: address 40 is also in row 4, "Weir"'),
        (SITES + "SÜD,50", 'row 5: the name "SÜD" is also in row 3'),
        ("title\r\n\r\n" + HEADER + "\r\r,,\n\nb,", "row 8: there is no address"),
        (SITES + "Total,50", 'row 5: "Total" looks like a row of totals'),
        (SITES + ",50", "row 5: the site has no name"),
        (SITES + "b,65535", 'row 5: "65535" is not a site\'s address'),
        (SITES + "b,50,open", 'row 5: "open" is not a mode'),
        (SITES.replace("mode", "modes"), 'row 2: "protected" looks like a mode'),
        ("site,scada_addresses,mdoe\na,1,\nb,2,Clear", 'row 3: "Clear" looks like a mode'),
        ("site,,scada_addresses\na,clear,1", 'row 2: "clear" looks like a mode'),
        ("site,scada_addresses,mode,Security\na,1,,plain", 'row 2: "plain" looks like a mode'),
        (HEADER + "a,10,11", 'row 2: "11" is not a mode'),
        ("site,scada_addresses\na,10,11", "row 2: the row has more cells"),
        ("site,scada_addresses,\na,10,11", "row 2: the row has more cells"),
        ("site,scada_addresses,notes\na,10,11,", "row 2: the row has more cells"),
        ("site,scada_addresses\na,10,clear", "row 2: the row has more cells"),
        ('site,scada_addresses,notes\na,1,"wet\nb,2,\n', "row 2: a double quote is never closed"),
        ("site,scada_addresses,Site\na,1,b", "row 1: two columns are headed site"),
        (SITES.replace("\n", "\r").encode("cp1252"), "row 3: not UTF-8"),
        (SITES.encode("utf-16"), "row 1: not UTF-8"),
        ("name,address\na,1", "no row has both the headings"),
        ("", "no row has both the headings"),
        (HEADER, "there are no sites"),
    ],
)
def test_a_bad_list_is_refused_with_its_row(line, sites, named):
    assert f"sites.csv: {named}" in line.refusal(sites)


@pytest.mark.parametrize(
    "cell", ["12-Oct", "Oct-12", "10. Dez", "10/12/2026", "2026-10-12", "2026-10-12 00:00:00"]
)
def test_a_range_that_became_a_date_is_refused(line, cell):
    assert "looks like a date" in line.refusal(f"{HEADER}a,{cell}")


def test_an_address_that_may_have_spilt_into_another_column_gets_a_warning(line):
    assert "row 2: 11 is in the column" in line.make("site,scada_addresses,notes\na,10,11").stderr


def test_an_address_that_may_be_a_day_number_gets_a_warning(line):
    assert "row 2: 46307 is taken as an address" in line.make(f"{HEADER}a,46307").stderr


@pytest.mark.parametrize("cell", ["1,024", "1 024", "1\xa0200", "10,110", "1,000-1,005", "10,0"])
def test_a_number_with_separators_is_not_read_as_two_addresses(line, cell):
    assert "one number or several addresses" in line.refusal(f'{HEADER}a,"{cell}"')


def test_lists_that_cannot_be_one_number_are_read(line):
    line.make(HEADER + 'a,"10,11"\nb,"12,110"\nc,"100,200"\nd,1 150', protocol="modbus-rtu")
    assert line.sites()["peer"] == {"a": "10-11", "b": "12, 110", "c": "100, 200", "d": "1, 150"}


def test_modbus_address_250_cannot_be_clear(line):
    assert "row 2: a clear drop at" in line.refusal(HEADER + "a,250,clear", protocol="modbus-rtu")


@pytest.mark.parametrize(
    "name",
    [
        *("master", "MASTER", "..", ".hidden", "-rf", "~", "../up", "/abs", "a\\b", "a:b", "dot."),
        *("con", "NUL.txt", "Com1", "x" * 65, "$(id)", "a\nb = 1", "a\x1b[2J", "a\0", "a\u202eb"),
    ],
)
def test_an_unsafe_name_is_refused_on_one_plain_line(line, name):
    message = line.refusal(f'{SITES}"{name}",50')
    assert "sites.csv: row 5: " in message
    assert "not a safe folder name" in message
    assert message.removesuffix("\n").isprintable()


def test_odd_names_stay_text(line):
    names = ["O'Hare #2", "[[clear]]", "007", "true", "a = 1, b", "{role}", "泵站", "पम्प", "keys"]
    line.make(HEADER + "".join(f'"{name}",{n}\n' for n, name in enumerate(names)))
    assert list(line.keys()) == names
    for unit in ["master", *names]:
        line.check(unit)


def longest_names(count, addresses=str):
    return HEADER + "".join(f'{n:x>64},"{addresses(n)}"\n' for n in range(count))


def test_the_longest_list_loads_and_needs_few_open_files(line):
    def few_files():
        resource.setrlimit(resource.RLIMIT_NOFILE, (64, 64))

    line.make(longest_names(4096, lambda n: 60000 + n), preexec_fn=few_files)
    assert "4096 peers" in line.check("master")


def test_a_list_past_a_limit_is_refused(line):
    assert "row 4098: a line has at most 4096 sites" in line.refusal(longest_names(4097))
    assert "limit of 4 MiB" in line.refusal(SITES + "\n" * (4 << 20))
    scattered = longest_names(4096, lambda n: " ".join(map(str, range(n, 61440, 4096))))
    assert "limit of 1 MiB" in line.refusal(scattered)


def test_only_force_replaces_every_key(line):
    line.make(SITES)
    old = set(line.keys().values())
    assert "--keep-keys" in line.refusal(SITES)
    line.make(SITES, "--force")
    assert not old & set(line.keys().values())
    assert len([data for data in line.contents().values() if data]) == 7


@pytest.mark.parametrize("flags", [["--keep-keys"], ["--keep-keys", "--force"]])
def test_converting_a_drop_changes_only_the_master_and_that_site(line, flags):
    line.make(SITES + "Dam,2,clear")
    before = line.contents()
    result = line.make(HEADER + 'Dam,2\nWeir,40,clear\nSüd,"5, 20-22"\nNorth Pump,10', *flags)
    changed = {name for name, data in line.contents().items() if data != before.get(name)}
    assert changed == {"master/ssppd.toml", "master/keys/Dam.key", "Dam/ssppd.toml", "Dam/link.key"}
    assert len(set(line.keys().values())) == 3
    assert "New keys (1): Dam\nChanged folders to install (2): master, Dam\n" in result.stdout


def test_converting_the_last_drop_keeps_the_keys_and_ends_mixed_mode(line):
    line.make(SITES)
    keys = line.keys()
    result = line.make(SITES.replace("clear", "protected"), "--keep-keys")
    assert keys.items() < line.keys().items()
    assert "to install (4)" in result.stdout
    assert line.config("Süd")["ciphertext"]["topology"] == "multi-drop"


def test_a_line_can_start_with_every_drop_clear(line):
    line.make(HEADER + "a,1,clear")
    assert "0 peers" in line.check("master")
    line.make(HEADER + "a,1", "--keep-keys")
    assert list(line.keys()) == ["a"]


def test_deleting_a_key_from_the_master_rekeys_that_site_alone(line):
    line.make(SITES)
    old = line.keys()
    assert "No folder has changed" in line.make(SITES, "--keep-keys").stdout
    (line.out / "master/keys/Süd.key").unlink()
    line.make(SITES, "--keep-keys")
    assert [site for site, key in line.keys().items() if key != old[site]] == ["Süd"]


@pytest.mark.parametrize(
    ("next_for", "given"), [(None, "key"), ("rotation", "next_key"), ("replacement", "key")]
)
def test_a_rotated_key_is_kept_whole_and_its_site_gets_no_retired_one(line, next_for, given):
    line.make(SITES)
    key = line.out / "master/keys/Süd.key"
    record, text = rotate(key, next_for), key.read_text()
    write_format_1(line.out / "Süd/link.key", 1e9)
    line.make(SITES + "Mill,50", "--keep-keys")
    assert key.read_text() == text
    own = read(line.out / "Süd/link.key")
    assert (own["key"], "next_key" in own) == (record[given], False)


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("rotations = 3", "rotations = 3"),
        ('"2026-01-02T03:04:05Z"\nrotations = 3', '"2026-06-02T03:04:05Z"\nrotations = 1'),
        ("rotations = 3", "rotations = "),
    ],
    ids=["as often", "replaced and then rotated", "spoilt"],
)
def test_an_old_copy_of_the_master_brings_back_no_key(line, old, new):
    line.make(SITES)
    rotate(line.out / "master/keys/Süd.key")
    rotate(own := line.out / "Süd/link.key")
    edit(own, old, new)
    assert "Süd/link.key" in line.refusal(SITES, "--keep-keys")


@pytest.mark.parametrize("is_rotated", [False, True])
def test_a_replacement_units_key_is_not_written_over(line, is_rotated):
    line.make(SITES)
    if is_rotated:
        rotate(line.out / "master/keys/Süd.key")
    write_format_1(line.out / "Süd/link.key", 4e9, key=bytes(range(32)).hex())
    assert "out of date" in line.refusal(SITES, "--keep-keys")


def test_an_update_needs_the_masters_config(line):
    line.make(SITES, "--suite", "1")
    (line.out / "master/ssppd.toml").unlink()
    assert "finds no config" in line.refusal(SITES, "--keep-keys")


@pytest.mark.parametrize("name", ["Weir", "weir"])
def test_an_update_does_not_strand_a_prepared_unit(line, tmp_path, name):
    line.make(SITES)
    add = "site", "add", name, "--config", line.out / "master/ssppd.toml"
    ssppctl(*add, "--prepare", "--out", tmp_path / "unit")
    line.make(SITES + "Mill,50", "--keep-keys")
    sites = SITES.replace("clear", "protected") + "Mill,50"
    assert f"{name}.prepared" in line.refusal(sites, "--keep-keys", "--force")
    ssppctl(*add)
    line.make(sites, "--keep-keys")
    assert line.keys()[name] == read(tmp_path / "unit/link.key")["key"]


def test_an_older_folder_does_not_bring_back_sites_that_an_update_removed(line, tmp_path):
    line.make(SITES)
    shutil.copytree(line.out / "master", tmp_path / "old")
    flags = "--line", "line4", "--root", image(tmp_path / "root")
    ssppctl("install", tmp_path / "old", *flags)
    line.make(HEADER + "Weir,40,clear", "--keep-keys", "--force")
    assert (line.out / "master/ssppd.toml").read_text().count("# revoked") == 2
    ssppctl("install", line.out / "master", *flags)
    assert "was revoked" in refusal(tmp_path / "root", "install", tmp_path / "old", *flags)


def test_a_site_that_becomes_clear_is_not_revoked(line):
    line.make(SITES)
    line.make(SITES.replace("10,protected", "10,clear"), "--keep-keys", "--force")
    assert "# revoked" not in (line.out / "master/ssppd.toml").read_text()


def test_an_update_changes_only_what_was_asked(line):
    flags = "--suite 3 --duplex half --echo --max-delay-ms 5000 --broadcast signed"
    line.make(SITES, *flags.split())
    master, field = (line.out / unit / "ssppd.toml" for unit in ("master", "Süd"))
    edit(master, 'site = "Süd"', '# Gate code 7\nsite = "Süd"')
    edit(master, "keys/Süd.key", "hill.key")
    (line.out / "master/keys/Süd.key").rename(line.out / "master/hill.key")
    edit(field, "/dev/serial/by-id/YOUR-CIPHERTEXT-PORT", "/dev/ttyS2")
    field.write_bytes(
        (field.read_text() + "[alarms]\nquiet_s = 9\n").replace("\n", "\r\n").encode()
    )
    before = line.contents()
    assert "No folder has changed" in line.make(SITES, "--keep-keys").stdout
    assert line.contents() == before

    flags = "--keep-keys --baud 2400 --keying rts --unset ciphertext.echo"
    line.make(SITES, *flags.split(), protocol=None)
    for name, data in before.items():
        if name.endswith(".toml"):
            head, _, tail = data.rpartition(b"baud = 9600")
            before[name] = head + b"baud = 2400" + tail.replace(b"echo = true", b'keying = "rts"')
    assert line.contents() == before


def test_comments_outlive_the_settings_and_sites_that_they_are_on(line):
    line.make(SITES, "--duplex", "half", "--echo", "--max-delay-ms", "4000")
    master = line.out / "master/ssppd.toml"
    edit(master, 'duplex = "half"', '# One\nduplex = "half" # Two')
    edit(master, "max_delay_ms = 4000", "# Three\nmax_delay_ms = 4000 # Four")
    master.write_text(master.read_text() + "# Five\n")
    edit(master, '[[clear]]\nsite = "Weir"', '[[clear]] # Six\nsite = "Weir" # Seven')
    unset = (
        f"--unset={name}"
        for name in ("ciphertext.duplex", "ciphertext.echo", "session.max_delay_ms")
    )
    line.make(SITES.replace("Weir,40,clear", "Mill,50"), "--keep-keys", "--force", *unset)
    comments = re.findall(r"# (\w+)$", master.read_text(), re.MULTILINE)
    assert comments == ["One", "Two", "Three", "Four", "Six", "Seven", "Five"]
    assert line.config("master")["session"] == {}


def test_a_site_that_an_update_adds_has_the_lines_settings_and_a_new_key(line):
    line.make(many_sites(8), "--duplex", "half", "--broadcast", "per-site", "--tag-bytes", "9")
    old = line.keys()
    line.make(many_sites(7), "--keep-keys", "--force")
    assert line.config("master")["broadcast"] == "per-site"
    line.make(many_sites(8).replace("10,10", "10,5-10") + "Weir,40,clear", "--keep-keys", "--force")
    assert [site for site, key in line.keys().items() if key != old[site]] == ["Site 17"]
    assert line.sites()["peer"]["Site 10"] == "5-10"
    assert "mixed, half duplex, signed broadcast" in line.check("Site 17")
    assert "mixed, half duplex, per-site broadcast" in line.check("Site 10")
    assert line.config("Site 17")["session"] == {"tag_bytes": 9}


def test_an_update_can_change_the_suite_and_the_protocol(line):
    line.make(SITES, "--suite", "3-unkeyed", "--danger-allow-unkeyed")
    edit(line.out / "Süd/ssppd.toml", "format = 1\n", "format = 1\nsession.lifetime_s = 600\n")
    flags = "--keep-keys --suite compact --tag-bytes 12"
    line.make(SITES, *flags.split(), protocol="modbus-rtu")
    for unit in ["master", *line.keys()]:
        assert "modbus-rtu, suite compact" in line.check(unit)
        assert "danger_allow_unkeyed" not in line.config(unit)
    assert line.config("Süd")["address"] == 0xF805
    assert line.config("Süd")["session"] == {"lifetime_s": 600, "tag_bytes": 12}


def test_an_update_that_a_unit_would_refuse_writes_nothing(line):
    line.make(SITES, "--duplex", "half")
    edit(line.out / "Süd/ssppd.toml", "[ciphertext]\n", "[ciphertext]\necho = true\n")
    assert "Süd/ssppd.toml" in line.refusal(SITES, "--keep-keys", "--duplex", "full")
    assert "no config has" in line.refusal(SITES, "--keep-keys", "--unset", "ciphertext.eco")
    assert "--protocol" in line.refusal(SITES, "--force", protocol=None, status=2)


@pytest.mark.parametrize(
    ("command", "words"),
    [
        ("add Mill --scada-addresses 50 --out", 'lacks "Mill"'),
        ("add Weir --out", "make SCADA address 40 a clear drop"),
        ("revoke Süd", '"Süd", which was revoked'),
    ],
)
def test_an_old_list_does_not_undo_a_site_command(line, command, words):
    line.make(SITES)
    out = [line.out / "new"] if command.endswith("--out") else []
    ssppctl("site", *command.split(), *out, "--config", line.out / "master/ssppd.toml")
    assert words in line.refusal(SITES, "--keep-keys")
    line.make(SITES, "--keep-keys", "--force")
    assert list(line.sites()["clear"]) == ["Weir"]
    assert sorted(line.sites()["peer"]) == ["North Pump", "Süd"]


def test_a_sites_newer_key_is_not_written_over(line):
    line.make(SITES)
    own = line.out / "Süd/link.key"
    rotate(own)
    assert "out of date" in line.refusal(SITES, "--keep-keys")
    next_key = rotate(line.out / "master/keys/Süd.key", "rotation")["next_key"]
    own.write_text(text := f'format = 2\nkey = "{next_key}"\nrotations = 4\n')
    line.make(SITES, "--keep-keys", "--duplex", "half")
    assert own.read_text() == text


def test_keys_that_cannot_be_kept_are_not_replaced(line):
    assert "finds no keys" in line.refusal(SITES, "--keep-keys")
    line.make(SITES)
    key = line.out / "master/keys/Süd.key"
    key.chmod(0o644)
    assert "open to other users" in line.refusal(SITES, "--keep-keys")
    key.chmod(0o600)
    key.write_text(key.read_text()[:-20])
    assert "Süd.key:4: made: not valid TOML" in line.refusal(SITES, "--keep-keys")
    shutil.rmtree(key.parent)
    assert "finds no keys" in line.refusal(SITES, "--keep-keys")


@pytest.mark.parametrize("flags", [["--keep-keys", "--force"], ["--force"]])
def test_a_removed_sites_files_are_named_and_left(line, flags):
    line.make(SITES)
    (line.out / "photos").mkdir()
    before = line.contents()
    result = line.make(HEADER + "North Pump,10", *flags)
    assert line.sites() == {"peer": {"North Pump": "10"}, "clear": {}}
    assert "to delete (2): Süd/, master/keys/Süd.key\n" in result.stdout
    assert line.contents().keys() == before.keys()
    assert line.contents()["Süd/link.key"] == before["Süd/link.key"]


def test_a_write_that_fails_part_way_changes_nothing(line):
    def room_for_keys_only():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (300, 300))

    assert "nothing was changed" in line.refusal(SITES, preexec_fn=room_for_keys_only)
    line.make(SITES)
    (line.out / "last").write_text("not a folder")
    assert "cannot write" in line.refusal(SITES + "new,50\nlast,60", "--force")


def test_a_failure_while_files_take_their_names_is_undone(line):
    line.out.mkdir()
    (line.out / "a").mkdir()
    (line.out / "b").symlink_to("a")
    assert "nothing was changed" in line.refusal(HEADER + "a,1\nb,2")


def test_a_rotated_key_that_was_then_replaced_is_named_as_such(line, tmp_path):
    line.make(SITES)
    rotate(own := line.out / "Süd/link.key")
    replace = "site", "replace", "Süd", "--now", "--out", tmp_path / "spare"
    ssppctl(*replace, "--config", line.out / "master/ssppd.toml")
    assert "unit has been replaced" in line.refusal(SITES, "--keep-keys")
    own.unlink()
    line.make(SITES, "--keep-keys")
    assert read(own) == read(tmp_path / "spare/link.key")
