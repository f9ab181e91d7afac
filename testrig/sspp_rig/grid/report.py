"""report.html and its plots."""

from typing import Any

from markupsafe import Markup

from ..cable import UARTS
from ..link import BARE
from ..pages import render_page
from ..sweep.output.charts import chart, log_axis, series_by_suite
from ..sweep.output.tables import suite_label
from . import summary
from .attacks import ATTACKS, JAM, NO_ATTACK
from .plant import INVERTER_LAG_S, STEP_S
from .study import Study

_WIDTH_IN = 5.5
_MARGIN_PU = 0.004


def voltage_plot(study: Study, attack: str) -> str:
    settings = study.case.settings
    (low_pu, high_pu), times = settings.band_pu, settings.attack
    with chart(study.suites, width_in=_WIDTH_IN) as drawing:
        (axes,) = drawing.axes

        def draw(suite: str, attack: str, **look: Any) -> None:
            trial = study.trial(suite, attack)
            axes.plot(trial.trace("time_s"), trial.trace("min_voltage_pu"), **look)

        for suite in study.suites:
            # The bare cable is wide, so that it shows beneath a suite that does the same.
            width = 2 if suite == BARE else 1
            draw(suite, attack, color=drawing.look(suite)[0], lw=width, label=suite_label(suite))
        if attack != NO_ATTACK:
            draw(BARE, NO_ATTACK, color="black", lw=0.8, ls=":", label="bare, no attack")
            for at_s in (times.start_s, times.end_s):
                axes.axvline(at_s, color="#882255", lw=0.8, ls="--", label="attack's span")
        # Every plot has the same scale. The band's top is usually far above the lowest voltage.
        trials = [study.trial(suite, each) for suite in study.suites for each in study.attacks]
        shown_pu = [low_pu, *(sample.min_voltage_pu for t in trials for sample in t.samples)]
        band = f"band {low_pu:g} to {high_pu:g}"
        axes.axhspan(low_pu, high_pu, color="#009E73", alpha=0.1, lw=0, label=band)
        axes.axhline(low_pu, color="black", lw=0.6)
        axes.set(xlabel="seconds", xlim=(0, settings.duration_s), ylabel="lowest voltage, pu")
        axes.set_ylim(min(shown_pu) - _MARGIN_PU, max(shown_pu) + _MARGIN_PU)
        return drawing.svg()


def _speed_plot(study: Study) -> str:
    with chart(study.suites, width_in=_WIDTH_IN) as drawing:
        (axes,) = drawing.axes
        drawing.lines(axes, series_by_suite(study.speed_rows(), "baud", "control_error_kw"))
        log_axis(axes, "baud", study.bauds, "d")
        axes.set(ylabel="control error, kW RMS", ylim=(0, None))
        return drawing.svg()


def _below_nominal_percent(study: Study, attack: str) -> float:
    return float(100 * (1 - study.row(BARE, attack, "virtual")["watched_min_voltage_pu"]))


def render(study: Study, plots: dict[str, str]) -> str:
    """`plots` are by attack."""
    compared = (NO_ATTACK, JAM) if study.is_papers_case else ()
    return render_page(
        "grid/report.html.jinja",
        study=study,
        settings=study.case.settings,
        summary=summary,
        # The attacks come first, since they are the answer.
        attacks={name: ATTACKS[name] for name in (*study.attacks[1:], NO_ATTACK)},
        plots={attack: Markup(svg) for attack, svg in plots.items()},
        speed_plot=Markup(_speed_plot(study)),
        below_percent={attack: _below_nominal_percent(study, attack) for attack in compared},
        uart=UARTS[study.flags.uart],
        step_s=STEP_S,
        inverter_lag_s=INVERTER_LAG_S,
    )
