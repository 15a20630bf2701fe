import rnnlab as rl


def test_training_flow_labels_each_run_with_its_case(diverged_cases):
    labels = rl.plot(diverged_cases, "training_flow").data["model"].unique()
    assert [label.rpartition(", ")[-1] for label in labels] == ["a", "b"]
