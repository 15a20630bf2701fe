"""Do gates prevent vanishing gradients?

The first part adds one gate at a time to a simple RNN. Its control has a gate on the recurrent edge, but no additive
path. The second part computes all three gates from the input, the output, the state, or a combination of them.
"""

from pathlib import Path

import rnnlab as rl
from experiments._cli import Report, main
from experiments._comparisons import Settings, run_comparisons

MODELS_BY_GATES = {
    "no gate": "gated:rung=0",
    "edge gate": "gated:rung=edge",
    "forget": "gated:rung=1",
    "forget, input": "gated:rung=2",
    "forget, input, output": "gated:rung=3",
}
INITIALIZATIONS: dict[str, Settings] = {"forget bias 1": {"forget_bias": 1}, "chrono": {"chrono": 100}}
GATE_INPUTS = ("input", "output", "state", "input+output", "input+output+state")
MODELS_BY_GATE_INPUTS = {gate_inputs: f"gated:drivers={gate_inputs}" for gate_inputs in GATE_INPUTS}
TASK_CASES: dict[str, Settings] = {
    "temporal order": {},
    "adding": {"task": "adding"},
    "parity": {"task": "parity", "length": 20},
}
SETTINGS = {
    "task": "temporal_order",
    "length": 100,
    "hidden": 16,
    "steps": 1000,
    "batch": 32,
    "lr": [0.003, 0.01, 0.03],
    "seeds": 5,
    "widen": 1,
}

QUICK_MODELS = {"forget, input, output": "gated:rung=3"}
QUICK_SETTINGS = {"task": "temporal_order", "length": 10, "hidden": 8, "steps": 300, "lr": 0.03, "seeds": 1}


def run_experiment(output_directory: Path, quick: bool) -> Report:
    if quick:
        settings = {"models": QUICK_MODELS, "probe": True, **QUICK_SETTINGS}
        gate_results = run_comparisons(output_directory, {"chrono": {}}, **settings)
        gate_input_results = run_comparisons(output_directory, {"temporal order": {}}, **settings)
    else:
        gate_results = run_comparisons(
            output_directory, INITIALIZATIONS, models=MODELS_BY_GATES, probe=True, **SETTINGS
        )
        gate_input_results = run_comparisons(
            output_directory, TASK_CASES, models=MODELS_BY_GATE_INPUTS, **SETTINGS
        )
    return {
        "Gates": [rl.plot(gate_results, "gradient_flow"), rl.summary(gate_results)],
        "Drivers": [rl.plot(gate_input_results), rl.summary(gate_input_results)],
    }


if __name__ == "__main__":
    main(run_experiment)
