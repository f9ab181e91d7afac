"""The manual's links and length, and its reference tables against the code."""

import functools
import re
import subprocess
import tomllib
from contextlib import redirect_stdout
from io import StringIO
from unittest import mock
from urllib.parse import unquote, urlsplit

import manual
import pytest
from manual import PAGES, ROOT, code, section, tables, text

from sspp_rig import binaries, cli
from sspp_rig.sweep.scenario_file import PollTable, Scenario

PROGRAMS = ("ssppd", "ssppctl", "sspp-rig", "sspp-sim")
FLAG = r"(?<![\w-])--[a-z][\w-]*"


def broken_links(page):
    def resolves(url):
        target = page.parent / unquote(url.path) if url.path else page
        return target.exists() and (not url.fragment or url.fragment in manual.anchors(target))

    links = manual.find(manual.parse(page), "link", "image")
    urls = (urlsplit(link.attrs.get("href") or link.attrs["src"]) for link in links)
    return [f"{page.name}: {url.geturl()}" for url in urls if not url.scheme and not resolves(url)]


def test_every_link_resolves():
    assert [link for page in PAGES for link in broken_links(page)] == []


def test_every_link_resolves_in_the_package(tmp_path):
    subprocess.run(["tools/packaging/install-manual.sh", tmp_path / "sspp"], cwd=ROOT, check=True)
    assert [link for page in PAGES for link in broken_links(tmp_path / "sspp" / page.name)] == []


def test_every_page_that_the_source_names_exists():
    skipped = [f"--exclude-dir={name}" for name in ("target", "dist", "build", ".git", ".venv")]
    search = ["grep", "-rIohP", *skipped, r"\b(docs|share/doc/sspp)/\K[\w-]+\.md"]
    named = set(subprocess.check_output(search, cwd=ROOT, text=True).split())
    assert named - {page.name for page in PAGES} == set()


def test_the_manual_is_short():
    def words(pages):
        return sum(len(page.read_bytes().split()) for page in pages)

    assert words(map(manual.path_of, ("README", *manual.TECHNICIANS_PAGES))) < 5000
    unlimited = ("protocol.md", "CHANGELOG.md")
    assert words(page for page in PAGES if page.name not in unlimited) < 20_000


@functools.cache
def help_of(program, *words):
    if program != "sspp-rig":
        return binaries.output_of(program, *words, "--help")
    arguments = mock.patch("sys.argv", [program, *words, "--help"])
    with arguments, redirect_stdout(StringIO()) as output, pytest.raises(SystemExit):
        cli.main()
    return output.getvalue()


@functools.cache
def commands_under(*words):
    """Itself, and all below it."""
    listing = re.search(r"(?s)(?:Commands|positional arguments):\n(.*?)(?:\n\n|$)", help_of(*words))
    names = re.findall(r"(?m)^ {2,4}([a-z][\w-]*)", listing[1]) if listing else []
    below = (commands_under(*words, name) for name in names if name != "help")
    return [words, *(command for commands in below for command in commands)]


def commands_of(program):
    """Those that can be run."""
    every = commands_under(program)
    return {" ".join(command) for command in set(every) - {command[:-1] for command in every}}


def test_commands():
    listed = {text(row[0]) for row in tables(section("commands"))[0]}
    assert listed == commands_of("ssppd") | commands_of("ssppctl")


def test_the_rigs_commands():
    spans = code(*manual.parse(manual.path_of("rig")))
    listed = {" ".join(span.split()[:2]) for span in spans if span.startswith("sspp-rig ")}
    assert listed == commands_of("sspp-rig")


def flags_of(*command):
    return set(re.findall(FLAG, help_of(*command)))


def commands_meant_by(shown):
    """Its program may be left out. A flag that stands alone may be any command's."""
    every = [command for program in PROGRAMS for command in commands_under(program)]
    if shown.startswith("--"):
        return every
    words = tuple(re.sub(r"^\s*(sudo )?(\S*/)?", "", shown).split())
    for count in range(len(words), 0, -1):
        if meant := [command for command in every if words[:count] in (command, command[1:])]:
            return meant
    return []


def test_every_flag_exists():
    unknown = []
    for page in PAGES:
        nodes = manual.parse(page)
        script = "".join(manual.shell_blocks(nodes)).replace("\\\n", " ")
        for shown in (*code(*nodes), *re.split(r"\n|&&|\|", script)):
            flags = set(re.findall(FLAG, shown))
            meant = flags and commands_meant_by(shown)
            if meant and not any(flags <= flags_of(*command) for command in meant):
                unknown.append(f"{page.name}: {shown}")
    assert unknown == []


@pytest.mark.parametrize("command", ["pair", "provision"])
def test_the_flags_for_each_kind_of_line(command):
    (table,) = manual.find(section("commission", "3. Make the settings and keys"), "table")
    assert set(re.findall(FLAG, " ".join(code(table)))) - flags_of("ssppctl", command) == set()


def test_every_make_target_exists():
    targets = set(re.findall(r"(?m)^([\w-]+):", source("Makefile")))
    nodes = [node for page in PAGES for node in manual.parse(page)]
    shown = "\n".join([*code(*nodes), *manual.shell_blocks(nodes)])
    assert set(re.findall(r"(?m)^make ([a-z][\w-]*)", shown)) - targets == set()


def source(path):
    return (ROOT / path).read_text()


def fields(path):
    """Of each struct, by the names that serde gives them."""
    structs = re.findall(r"(?ms)struct (\w+) \{(.*?)^\}", source(path))
    field = r"(?m)^    (?:pub )?_?(\w+):"
    return {name: set(re.findall(field, body)) for name, body in structs}


def function(path, name):
    return re.search(rf"(?ms)fn {name}\b.*?^\}}", source(path))[0]


def arms(path, name):
    """The strings that a function's `match` gives."""
    return set(re.findall(r'=> "(\w+)"', function(path, name)))


def settings(table):
    """By the heading of their TOML table."""
    listed = {"": (current := set())}
    for name in (name for row in table for name in code(row[0])):
        if name.startswith("["):
            current = listed[name.strip("[]")] = set()
        else:
            current.add(name)
    return listed


def test_settings():
    schema = fields("appliance/src/config/schema.rs")
    top = schema.pop("File")
    in_tables = {name.lower(): names for name, names in schema.items()}
    assert settings(tables(section("configuration"))[0]) == {"": top - set(in_tables), **in_tables}


def test_key_file_fields():
    nodes = section("configuration", "Key files")
    (example,) = manual.find(nodes, "fence")
    optional = (name for name in code(*nodes) if name.startswith(("next_", "standby_")))
    listed = {*tomllib.loads(example.content), *optional}
    assert listed == fields("appliance/src/config/key_file.rs")["File"]


def test_problem_codes_with_their_numbers_and_order():
    diagnosis = source("appliance/src/engine/diagnosis.rs")
    numbers = dict(re.findall(r"(?m)^    (\w+) = (\d+),", diagnosis))
    order = re.findall(r"(?m)^ +Self::(\w+),$", diagnosis)
    codes = function("appliance/src/control/finding.rs", "code")
    names = dict(re.findall(r'Diagnosis::(\w+) => "(\w+)"', codes))
    known = [f"{names[variant]} {numbers[variant]}" for variant in order if variant != "Other"]
    # Those that never go on the wire come after a missing port.
    known[1:1] = re.findall(r'code: "(\w+)"', source("appliance/src/control/finding.rs"))
    listing = max(section("status", "Problem codes"), key=lambda node: len(code(node)))
    assert text(listing).rstrip(".").split(", ") == known


def test_status_phrases():
    finding = "appliance/src/control/finding.rs"
    phrases = set(re.findall(r'(?:=> |^ +)"([^:"]+)', function(finding, "words"), re.M))
    phrases.remove("the unit reports a problem that this release does not know")
    phrases |= set(re.findall(r'format!\("(\w[\w ]+): ', function(finding, "key_unusable")))
    phrases |= set(re.findall(r'"(ssppd is not running):', source("tools/src/daemon_socket.rs")))
    rows = (row for table in tables(manual.parse(manual.path_of("troubleshoot"))) for row in table)
    assert {phrase for row in rows for phrase in code(row[0])} == phrases


def test_drop_codes():
    listed = {name for row in tables(section("status", "Drop codes"))[0] for name in code(row[0])}
    assert listed == arms("appliance/src/control/drops.rs", "code")


def test_journal_fields_and_events():
    audit = "appliance/src/daemon/audit.rs"
    rows = tables(section("status", "The journal"))[0]
    listed = {field: set(code(row[1])) for row in rows for field in code(row[0])}
    others = ("daemon/report.rs", "daemon/change_log.rs", "audit.rs", "../../tools/src/audit.rs")
    writers = source(audit) + "".join(source(f"appliance/src/{path}") for path in others)
    assert set(listed) == set(re.findall(r'"(SSPP_\w+)"', writers))
    unlimited = set(re.findall(r'"SSPP_EVENT", "(\w+)"', writers))
    assert listed["SSPP_EVENT"] == arms(audit, "event_name") | unlimited
    # The page gives only examples of these.
    reasons = arms(audit, "refusal_name") | arms("appliance/src/control/drops.rs", "code")
    assert listed["SSPP_REASON"] - reasons == {"refused"}


def test_json_fields():
    structs = fields("appliance/src/control/status.rs") | fields("appliance/src/control/finding.rs")
    nodes = section("status", "JSON")
    # A field's values may follow it, in brackets.
    rows = (re.sub(r" \(.*?\)", "", names.children[0].content) for _, names in tables(nodes)[0])
    listed = [sorted(set(re.findall(r"`(\w+)`", row)) - {"null"}) for row in rows]
    assert sorted(listed) == sorted(map(sorted, structs.values()))
    of_ports = set(code(nodes[-1])[1:]) - {"null"}
    assert of_ports == set(re.findall(r'"(\w+)":', function("tools/src/ports.rs", "as_json")))


def test_inventory_fields_and_states():
    inventory = source("tools/src/inventory.rs")
    named = re.findall(r'(?m)^ {12}"(\w+)": ', inventory) + re.findall(r'state: "(\w+)"', inventory)
    assert set(filter(str.isidentifier, code(*section("status", "Inventory")))) == set(named)


def test_metrics():
    metrics = source("tools/src/status/metrics.rs")
    # Each has a help text after its name. A counter's name gets an ending.
    named = r'"(\w+)",\s+"[A-Z1][^"]*\."'
    counters = re.findall(named, "".join(re.findall(r"(?s)let counters = \[.*?\];", metrics)))
    known = {f"sspp_{n}{'_total' * (n in counters)}" for n in re.findall(named, metrics)}

    listed, labels = set(), set(filter(str.isalpha, code(section("status", "Metrics")[0])))
    for names, others in tables(section("status", "Metrics"))[0]:
        group = "_".join(code(names)[0].split("_")[:2])
        listed |= {group + name if name.startswith("_") else name for name in code(names)}
        labels |= set(code(others))
    listed.remove("sspp_NAME_total")
    listed |= {f"sspp_{n}_total" for n in fields("appliance/src/control/status.rs")["Counters"]}
    assert listed == known
    assert labels == set(re.findall(r'[\[ ]\("(\w+)"(?:\.into\(\))?, [&a-z]', metrics))


def test_scenario_settings():
    known = {"": set(Scenario.model_fields) - {"poll"}, "poll": set(PollTable.model_fields)}
    assert settings(tables(section("rig", "Scenarios"))[0]) == known


def test_result_columns(sweep):
    cell = ("--device", "fd2", "--suite", "none", "--baud", 1200, "--period", 5, "--duration", 20)
    row, *_ = sweep(*cell, "--test", "polling", "--jobs", 1)
    listed, above = set(), []
    for names in (code(row[0]) for row in tables(section("rig", "Tests"))[0]):
        listed |= {f"last_byte_{n}" for n in above} if names == ["last_byte_..."] else set(names)
        above = names
    assert listed == set(row)
