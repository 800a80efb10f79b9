from matplotlib.figure import Figure

import uc_bridge as ucb


def test_numbers_at_risk_and_steps_of_a_worked_example():
    time, event = [1, 2, 4, 6, 3, 6, None], [1, 0, 1, 0, 1, 1, 1]
    ax = ucb.pl.kaplan_meier(time, event, list("aaaabbb"), ax=Figure().subplots())
    assert list(ax.get_xticks()) == [0, 1, 2, 3, 4, 5, 6]
    assert " ".join(text.get_text() for text in ax.texts[1:]) == "a 4 4 3 2 2 1 1 b 2 2 2 2 1 1 1"
    assert ax.lines[0].get_ydata().round(3).tolist() == [1, 1, 0.75, 0.75, 0.375, 0.375]


def test_the_best_cut_shows_its_corrected_p_value_and_says_so():
    groups = ucb.tl.kaplan_meier(ucb.datasets.simulate(60, 60), "CXCL9", cut="best")
    title = ucb.pl.kaplan_meier(**groups.samples).get_legend().get_title().get_text()
    assert title == f"log-rank p = {groups.p_value:.2g},\ncorrected for choosing the best cut"
