from xml.etree import ElementTree

import pytest

from mlknn_mlflow.report.charts import Scale, Series, xy_chart


def test_a_point_beyond_the_scale_is_no_dot():
    series = Series("", "red", [1, 2, 3], [0.02, 0.5, 0.6])
    chart = ElementTree.fromstring(xy_chart("", Scale("k", 0, 4), Scale("f1", 0.4, 0.7), [series]))
    assert [len(chart.findall(f"{{*}}{shape}")) for shape in ("circle", "polygon")] == [2, 1]


@pytest.mark.parametrize("values", [[1], [15], [10, 15], [3, 4], [60, 90], [1, 100], [1, 5000]])
def test_an_axis_of_counts_has_several_whole_ticks(values):
    ticks = Scale.around("k", values, log=True).ticks()
    assert len(ticks) >= 2
    assert all(tick == round(tick) for tick in ticks)


def test_long_names_in_a_legend_get_a_line_each():
    names = ["MacGillivray's Warbler", "Pacific-slope Flycatcher", "山" * 50]
    series = [Series(name, "red", [0], [0]) for name in names]
    texts = ElementTree.fromstring(xy_chart("", Scale(""), Scale(""), series)).findall(
        "{*}g/{*}text"
    )
    assert [text.text for text in texts[:2]] == names[:2]
    assert len({text.get("y") for text in texts}) == 3
