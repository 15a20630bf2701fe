"""Names of the files that an experiment report can write.

They are reserved before training starts, so this module must not import matplotlib or the view registry. A test
checks the list against the registry.
"""

from rnnlab.storage.constants import REPORT_FILENAME

SUMMARY_SECTION_NAME = "summary"
_SECTION_NAMES = (
    SUMMARY_SECTION_NAME,
    "horizon",
    "reach",
    "success",
    "conditions",
    "learning_curves",
    "gradient_flow",
    "training_flow",
    "sensitivity",
    "heat_map",
)

EXPERIMENT_REPORT_FILENAMES: tuple[str, ...] = (
    REPORT_FILENAME,
    *(f"{name}.{extension}" for name in _SECTION_NAMES for extension in ("csv", "png")),
)
