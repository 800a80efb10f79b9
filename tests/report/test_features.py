import uc_bridge as ucb
from uc_bridge.models.omc import OMC
from uc_bridge.report.background import features

COHORT = ucb.datasets.simulate(60, 100)


def test_the_section_shows_what_the_fits_used():
    methods = {"three": OMC("lr", k=3), "tmb": "tmb"}
    result = ucb.compare(COHORT, methods, repeats=1, by="sex", jobs=1)
    _, table, picture = features(result).blocks
    used = result.features
    assert table.rows.iloc[:, :3].to_numpy().tolist() == [["three", "3", str(len(used))]]
    shares, weights = ([bar.get_width() for bar in ax.patches] for ax in picture.figure.axes)
    assert set(picture.numbers["feature"]) >= set(used["feature"][:10])
    assert shares == used["share_of_fits"].nlargest(10).tolist()
    assert list(map(abs, weights)) == used["mean_weight"].abs().nlargest(10).tolist()


def test_fixed_scores_leave_it_out():
    assert not features(ucb.compare(COHORT, "tmb", repeats=1, jobs=1)).blocks
