import rnnlab as rl


def test_sensitivity_axis_includes_diverged_values(forget_bias_results):
    x_min, x_max = rl.plot(forget_bias_results.directory.path, "sensitivity").axes[0].get_xlim()
    assert x_min < 0.01
    assert x_max > 1000
