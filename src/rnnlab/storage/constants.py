"""File names and stored values of format 1. Changing any of them breaks existing directories.

The keys of `rnnlab.json` and `run.json` are the `STORED_KEYS` of the classes that represent those files.
"""

from typing import Final, Literal

FORMAT_VERSION: Final = 1
FORMAT_KEY: Final = "format"

# Files of an experiment directory.
MANIFEST_FILENAME: Final = "rnnlab.json"
LOCK_FILENAME: Final = ".lock"
RESULTS_FILENAME: Final = "results.csv"
RUNS_DIRECTORY_NAME: Final = "runs"

# Files of any directory that holds a report.
REPORT_FILENAME: Final = "report.html"
GENERATED_LIST_FILENAME: Final = ".rnnlab-files.json"
GENERATED_LIST_LOCK_FILENAME: Final = ".rnnlab-files.lock"
GENERATED_FILES_KEY: Final = "files"

# Files of a run directory.
RECORD_FILENAME: Final = "run.json"
CHECKPOINT_FILENAME: Final = "checkpoint.npz"
ENCODING_FILENAME: Final = "encoding.json"

# Array names in checkpoint.npz.
STATE_PREFIX: Final = "state/"
BEST_PARAMS_PREFIX: Final = "best/"
PREVIOUS_BEST_PARAMS_PREFIX: Final = "earlier_best/"
HISTORY_PREFIX: Final = "history/"
LAGS_KEY: Final = "lags"
SECONDS_KEY: Final = "seconds"

CommandName = Literal["train", "sweep", "compare", "horizon"]

# Columns of results.csv that hold measurements. A model or task option with one of these names gets a prefix.
MEASUREMENT_COLUMNS: Final = (
    "status",
    "reason",
    "steps",
    "params",
    "solved",
    "solved_at",
    "best_step",
    "seconds",
    "run",
    "valid_loss",
    "test_loss",
    "test_accuracy",
    "baseline_loss",
    "baseline",
    "unit",
    "bits_per",
    "initialisation",
    "device",
    "engine_used",
    "superseded",
)

# The first columns of results.csv, in order. They exist even if no run has a value for them.
LEADING_COLUMNS: Final = (
    "model",
    "seed",
    "status",
    "steps",
    "params",
    "valid_loss",
    "test_loss",
    "baseline_loss",
    "solved",
    "seconds",
    "solved_at",
    "best_step",
    "test_accuracy",
    "reason",
    "initialisation",
    "task",
    "length",
    "lr",
)

# Prefix of the columns that hold the test loss at each of `test_lengths`.
LENGTH_TEST_LOSS_PREFIX: Final = "test_loss@"
