"""The rig refuses flags out of range, and files that would cost far more than their size."""

import pytest
from operating import run_rig

from sspp_rig.conformance.config import read_config
from sspp_rig.errors import InputError
from sspp_rig.sweep.scenario import read_scenario

DOTS = "a key is over the limit of 8 dotted parts"
NESTING = "brackets are nested over the limit of 8 deep"
LENGTH = "a number or key is over the limit of 200 characters"
OVERSIZED = {
    "key": ("a." * 29_999 + "a = 1", DOTS),
    "quoted key": ("\"#\" . '=' . " * 4 + "a = 1", DOTS),
    "table": ("[" + "a." * 8 + "a]", DOTS),
    "list of tables": ("[[" + "a." * 8 + "a]]", DOTS),
    "inline key": ("a = {" + "a." * 8 + "a = 1}", DOTS),
    "after an escape": ('a = {b = "\\"#\\\\", ' + "a." * 8 + "a = 1}", DOTS),
    "after four quotes": ("a = {b = \"\"\"#\"\"\"\", c = '''#'''', " + "a." * 8 + "a = 1}", DOTS),
    "lists": ("baud = " + "[" * 30_000 + "]" * 30_000, NESTING),
    "inline tables": ("baud = " + "{a = " * 9 + "1" + "}" * 9, NESTING),
    "decimal": ("baud = " + "9" * 5000, LENGTH),
    "hexadecimal": ("baud = 0x" + "f_f" * 5000, LENGTH),
}


def speeds(count, between=","):
    return between.join(map(str, range(300, 300 + count)))


@pytest.fixture
def scenario(sweep):
    return lambda settings, *polls: sweep.scenario(f"protocol = 'dnp3'\n{settings}", *polls)


@pytest.mark.parametrize("read", [read_scenario, read_config])
@pytest.mark.parametrize("kind", OVERSIZED)
def test_toml_over_a_limit_is_refused_with_its_line(scenario, read, kind):
    text, complaint = OVERSIZED[kind]
    with pytest.raises(InputError, match=f"line.toml:3: {complaint}$"):
        read(scenario(text))


def test_a_key_file_has_the_same_limits(config):
    for key_file in config.parent.rglob("*.key"):
        key_file.write_text("a." * 8 + "a = 1")
    with pytest.raises(InputError, match=f".key:1: {DOTS}"):
        read_config(config)


@pytest.mark.parametrize("quote", ['"', "'", '"' * 3, "'" * 3])
def test_names_and_comments_do_not_count_towards_the_limits(scenario, quote):
    name = "1.2.3.4.5.6.7.8.9.10 [[[[[[[[[{ #"
    path = scenario(f"baud = 1200 # it's {name}\n# {'-' * 300}\nname = {quote}{name}{quote}")
    assert read_scenario(path).name == name


def test_polls_may_be_inline_tables_on_one_line(scenario):
    polls = "{request_bytes = 18, response_bytes = 17, turnaround_ms = 2.5}, " * 256
    assert len(read_scenario(scenario(f"baud = 1200\npoll = [{polls}]", ())).polls) == 256


@pytest.mark.parametrize("between", [",", ",\n"])
def test_a_scenario_has_up_to_128_speeds(scenario, between):
    assert len(read_scenario(scenario(f"baud = [{speeds(128, between)}]")).bauds) == 128
    for count in (129, 8700):
        with pytest.raises(InputError, match=f":3: baud: there are {count}, and the limit is 128"):
            read_scenario(scenario(f"baud = [{speeds(count, between)}]"))


def test_a_long_unknown_key_is_cut_short_in_the_error(scenario):
    with pytest.raises(InputError, match=r":3: 'a{12}\.\.\.a{13}': is not a setting"):
        read_scenario(scenario(f"'{'a' * 60_000}' = 1"))


@pytest.mark.parametrize(
    "arguments",
    [
        ("sweep", "--baud", speeds(129)),
        ("sweep", "--baud", speeds(128), "--baud", "1200"),
        ("sweep", "--period", speeds(129)),
        ("sweep", "--scenario", *speeds(129).split(",")),
        ("sweep", "--frames", *speeds(129).split(",")),
        ("broadcast", "--baud", speeds(129)),
        ("broadcast", "--sites", "2," * 128 + "2"),
        ("timing", "--condition", "quiet," * 128 + "quiet"),
    ],
)
def test_a_flag_has_up_to_128_values(tmp_path, arguments):
    result = run_rig(*arguments, "--out", tmp_path / "out")
    assert (result.returncode, (tmp_path / "out").exists()) == (2, False)
    assert f"{arguments[1]}: there are 129, and the limit is 128" in result.stderr


@pytest.mark.parametrize(
    ("arguments", "status", "complaint"),
    [
        ("compare --baud fast", 2, "'fast' is not a whole number from 300 to 115200"),
        ("compare --baud 0", 2, "from 300 to 115200"),
        ("compare --count 0", 2, "from 1 to 1000"),
        ("compare --out /dev/null/results", 1, "cannot be the output folder"),
        ("broadcast --sites 1", 2, "argument --sites"),
        ("broadcast --sites 2,,3", 2, "argument --sites"),
        ("broadcast --baud fast", 2, "argument --baud"),
    ],
)
def test_a_bad_flag_is_named(arguments, status, complaint):
    result = run_rig(*arguments.split())
    assert (result.returncode, result.stdout) == (status, "")
    assert complaint in result.stderr


def test_lists_that_multiply_to_too_many_cells_are_refused(sweep):
    result = sweep.attempt("--baud", speeds(128), "--period", speeds(128))
    assert (result.returncode, sweep.out.exists()) == (2, False)
    assert "the limit of 50,000 cells" in result.stderr
