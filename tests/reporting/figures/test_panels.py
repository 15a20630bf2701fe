import warnings

import matplotlib as mpl

from rnnlab.reporting.figures.figure import encode_figure
from rnnlab.reporting.figures.line_styles import assign_line_styles
from rnnlab.reporting.figures.panels import create_panels


def test_panels_render_arbitrary_text_without_warnings_or_global_changes():
    original_rc_params = dict(mpl.rcParams)
    label = r"_$\bad{$ 模型"
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        with create_panels(1, legend=assign_line_styles([label])) as (figure, (ax,)):
            ax.plot([1, 2], [0.001, 10])
            ax.set(title=label, yscale="log")
        images = [encode_figure(figure, file_format) for file_format in ("png", "pdf", "svg")]
    assert [image[:4] for image in images] == [b"\x89PNG", b"%PDF", b"<?xm"]
    assert figure.legends[0].get_texts()[0].get_text() == label
    assert "0.01" in [tick.get_text() for tick in ax.get_yticklabels()]
    assert dict(mpl.rcParams) == original_rc_params
