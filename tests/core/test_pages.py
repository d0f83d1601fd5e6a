"""The layout that the report, the surge page and notebook cards share."""

import re
import subprocess
import sys
from dataclasses import replace

from support import churn, study_of

from sem_tools.evaluation.intervals import Gain
from sem_tools.export.report import render_report
from sem_tools.notebook import card
from sem_tools.trials.verdict import ShiftResult

HOSTILE = "<script>{{ 7 * 7 }}"


def test_all_that_a_card_is_given_stays_text():
    html = card(HOSTILE, [HOSTILE], [{HOSTILE: HOSTILE}] * 1031, {HOSTILE: HOSTILE})
    assert html.count("&lt;script&gt;{{ 7 * 7 }}") == 5 + 30
    assert "and 1,001 more" in html
    assert "<html" not in html


def test_jinja_is_not_imported_until_something_is_shown():
    code = "import sys, sem_tools.notebook; sys.exit('jinja2' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)


def test_the_report_plots_each_shift_that_was_measured(workspace):
    study = study_of(workspace, churn(600))
    result = study.judge(study.write())
    loss = Gain(value=-0.25, low=-0.5, high=-0.125)
    shifts = [
        ShiftResult(kind="new_entities", column="<i>", baseline=0.75, result=0.5, gain=loss),
        ShiftResult(kind="later_rows", column="day"),
    ]
    evidence = result.evidence.model_copy(update={"shifts": shifts})
    page = render_report(replace(result, evidence=evidence))
    rows = re.findall(r'<g class="(\w*)"><title>(.*?)</title>.*?cx="(.*?)"', page, re.DOTALL)
    assert [label for _, label, _ in rows[:2]] == ["These features", "With a new &lt;i&gt;"]
    assert rows[1][0] == "worse"
    assert float(rows[1][2]) < float(rows[0][2])
    assert "With a later" not in page
    assert "default-src 'none'" in page
