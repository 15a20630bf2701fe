import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import rnnlab as rl
from tests.small_configs import SMALL_RUN


def test_predictions_view_draws_test_split_in_original_units(tmp_path, no_figures):
    sales = 1000 + 50 * np.sin(np.arange(300.0))
    sales[-5] = np.nan
    table = pd.DataFrame({"date": pd.date_range("2020-01-01", periods=300), "sales": sales})
    data_path = tmp_path / "sales.csv"
    table.to_csv(data_path, index=False)
    settings = SMALL_RUN | {"task": "series", "data": data_path, "lr": 0.05, "steps": 100}
    trained = rl.train(**settings, out=tmp_path / "run")

    (ax,) = rl.plot(trained, "predictions").axes
    predicted_values, actual_values = (line.get_ydata() for line in ax.lines)
    assert_allclose(actual_values, sales[-30:])
    assert ax.get_xticklabels()[-1].get_text() == "2020-10-26"
    assert ax.get_ylabel() == "sales"
    persistence_error = np.nanmean(np.abs(np.diff(sales)))
    assert np.nanmedian(np.abs(predicted_values - actual_values)) < persistence_error / 4
    assert_allclose(rl.plot(trained).data["valid_loss"], trained.history["valid_loss"])

    table.head(150).to_csv(data_path, index=False)
    with pytest.raises(
        rl.InputError, match=r"fingerprint of data=.* differs from that of the run's training data"
    ):
        rl.plot(trained, "predictions")
