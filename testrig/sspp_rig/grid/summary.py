"""The answer in words and tables, for the terminal and the report."""

from collections.abc import Callable, Mapping

from ..link import BARE, COMPACT
from ..sweep.output.tables import UNKNOWN, Table, suite_label
from .attacks import DELAY, FORGE, JAM, NO_ATTACK
from .plant import STEP_S
from .study import Row, Study


def _fixed(value: float, digits: int) -> str:
    # Adding zero takes the sign off a zero.
    return f"{round(value, digits) + 0:.{digits}f}"


def _effect(row: Row) -> str:
    drop_pu, accepted = round(row["voltage_drop_pu"], 3), row["attacker_commands_accepted"]
    change = f"{'falls' if drop_pu > 0 else 'rises'} by {abs(drop_pu):.3f} pu"
    words = f"{change} to" if drop_pu else "stays at"
    words += f" {row['min_voltage_pu']:.3f} pu"
    if sent := row["attacker_commands_sent"]:
        words += f", with {accepted or 'none'} of the attacker's {sent} commands accepted"
    elif row["attack"] not in (NO_ATTACK, JAM):
        words += ", though the attacker had no chance to send a command"
    return words


def _harm(study: Study, suite: str) -> str:
    attacks = [study.row(BARE, attack) for attack in study.attacks if attack != NO_ATTACK]
    if attacks:
        bare = max(attacks, key=lambda row: (row["attack"] == FORGE, row["voltage_drop_pu"]))
        words = f"Under the {bare['attack']} attack on a bare cable"
    else:
        bare, words = study.row(BARE, NO_ATTACK), "With no attack on a bare cable"
    words += f", the feeder's lowest voltage {_effect(bare)}"
    if suite != BARE:
        words += f"; through {suite_label(suite)} it {_effect(study.row(suite, bare['attack']))}"
    return words + "."


def _cost(study: Study, suite: str) -> str:
    bare_kw, own_kw = (study.row(each, NO_ATTACK)["control_error_kw"] for each in (BARE, suite))
    words = f"At {study.flags.baud} baud with no attack, the control error is {bare_kw:.0f} kW"
    if suite == BARE:
        return words + "."
    words += f" bare and {own_kw:.0f} kW through {suite_label(suite)}"
    words += ", and encryption does not stop jamming or delaying"
    if blocking := [attack for attack in (JAM, DELAY) if attack in study.attacks]:
        row = study.row(suite, blocking[0])
        words += f": under the {row['attack']} attack the voltage {_effect(row)}, and control "
        if row["recovery_s"] is None:
            return words + "is not back by the end of the run."
        words += f"returns {row['recovery_s']:.1f} s afterwards"
    return words + "."


def answer(study: Study) -> str:
    """Two sentences."""
    suite = COMPACT if COMPACT in study.suites else study.suites[-1]
    return f"{_harm(study, suite)} {_cost(study, suite)}"


def _recovery(row: Row) -> str:
    if row["recovery_s"] is None:
        return UNKNOWN if row["attack"] == NO_ATTACK else "not yet"
    return f"{row['recovery_s']:.1f}"


def _table(caption: str, rows: list[Row], columns: Mapping[str, Callable[[Row], str]]) -> Table:
    cells = [[suite_label(row["suite"]), *(show(row) for show in columns.values())] for row in rows]
    return Table(caption, ["", *columns], cells)


def attack_table(study: Study, attack: str) -> Table:
    columns: dict[str, Callable[[Row], str]] = {
        "lowest pu": "{0[min_voltage_pu]:.4f}".format,
        "drop pu": lambda row: _fixed(row["voltage_drop_pu"], 4),
        "out of band s": "{0[out_of_band_s]:.1f}".format,
        "accepted": "{0[attacker_commands_accepted]} of {0[attacker_commands_sent]}".format,
        "error kW": "{0[control_error_kw]:.0f}".format,
        "recovery s": _recovery,
    }
    if attack == NO_ATTACK:
        columns = {name: columns[name] for name in ("lowest pu", "out of band s", "error kW")}
        columns["lost polls"] = "{0[lost_polls]} of {0[polls]}".format
    caption = "No attack" if attack == NO_ATTACK else attack.capitalize()
    return _table(caption, [study.row(suite, attack) for suite in study.suites], columns)


def speed_table(study: Study) -> Table:
    def error_at(baud: int) -> Callable[[Row], str]:
        return lambda row: "{control_error_kw:.0f}".format(
            **study.row(row["suite"], NO_ATTACK, "virtual", baud)
        )

    columns = {str(baud): error_at(baud) for baud in study.bauds}
    return _table("Control error in kW, by baud", [{"suite": s} for s in study.suites], columns)


def clock_table(study: Study) -> Table:
    def both(column: str) -> Callable[[Row], str]:
        return lambda row: (
            f"{row[column]} / {study.row(row['suite'], row['attack'], 'virtual')[column]}"
        )

    columns: dict[str, Callable[[Row], str]] = {
        "attack": "{0[attack]}".format,
        "lowest, less virtual pu": lambda row: _fixed(row["min_less_virtual_pu"], 4),
        "RMS difference pu": "{0[rms_from_virtual_pu]:.4f}".format,
        "accepted": both("attacker_commands_accepted"),
        "polls": both("polls"),
        "lost polls": both("lost_polls"),
    }
    return _table("The real clock against the virtual one (real / virtual)", study.rows(), columns)


def lag_warning(study: Study) -> str:
    lag_s = max(row.get("max_lag_s", 0) for row in study.rows())
    words = f"This host fell {lag_s:.2f} s behind the grid's clock. Use a larger --dilation."
    return words if lag_s > STEP_S else ""
