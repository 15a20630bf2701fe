"""Which training techniques help?

For a simple RNN trained with plain SGD, the experiment compares gradient clipping, the regularizer of Pascanu, Mikolov
and Bengio (2013), and identity and orthogonal initialization. For an LSTM, it compares a forget bias of 1 with the
chrono initialization of Tallec and Ollivier (2018).
"""

from pathlib import Path

import rnnlab as rl
from experiments._cli import Report, main
from experiments._comparisons import Settings, run_comparisons

SRN_MODELS = ["srn", "srn:init=identity", "srn:init=orthogonal"]
SRN_CASES: dict[str, Settings] = {
    "no aid": {"models": SRN_MODELS, "clip": 0},
    "clipping": {"models": SRN_MODELS, "clip": 1},
    "clipping and regulariser": {"models": "srn", "clip": 1, "regulariser": 4},
}
SRN_SETTINGS = {
    "length": 50,
    "hidden": 32,
    "batch": 16,
    "steps": 12_000,
    "eval_every": 200,
    "lr": [0.01, 0.1],
}

LSTM_MODELS = {"forget bias 1": "lstm:forget_bias=1", "chrono": "lstm"}
LSTM_CASES: dict[str, Settings] = {
    "length 100": {"length": 100, "widen": 1},
    "length 1,000": {"length": 1000},
    "length 10,000": {"length": 10_000, "lr": 0.03},  # the best learning rate at length 1,000
}
LSTM_SETTINGS = {"hidden": 4, "batch": 16, "steps": 1500, "lr": [0.01, 0.03], "widen": 0}

QUICK_SRN_CASES: dict[str, Settings] = {"clipping": {"models": "srn:init=orthogonal", "lr": 0.3}}
QUICK_LSTM_CASES: dict[str, Settings] = {"length 10": {"models": {"chrono": "gru"}}}
QUICK_SETTINGS = {"length": 10, "hidden": 8, "steps": 300, "lr": 0.03, "seeds": 1}


def run_experiment(output_directory: Path, quick: bool) -> Report:
    srn_results = run_comparisons(
        output_directory,
        QUICK_SRN_CASES if quick else SRN_CASES,
        task="temporal_order",
        optimizer="sgd",
        **(QUICK_SETTINGS if quick else SRN_SETTINGS),
    )
    lstm_results = run_comparisons(
        output_directory,
        QUICK_LSTM_CASES if quick else LSTM_CASES,
        task="adding",
        models=LSTM_MODELS,
        **(QUICK_SETTINGS if quick else LSTM_SETTINGS),
    )
    return {
        "Aids": [rl.plot(srn_results), rl.summary(srn_results)],
        "Biases": [rl.plot(lstm_results), rl.summary(lstm_results)],
    }


if __name__ == "__main__":
    main(run_experiment)
