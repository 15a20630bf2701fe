import os
import signal
import subprocess
import sys
import time

import numpy as np

from rnnlab.storage import ExperimentDirectory
from rnnlab.storage.checkpoint_file import read_array_groups, read_checkpoint
from tests.small_configs import format_flags

TIMEOUT_SECONDS = 300
# The command line, with checkpoints so frequent that signals arrive between writes, and without figures.
CLI_SCRIPT = """
import os, signal, sys, time
import rnnlab.cli, rnnlab.reporting.experiment_report, rnnlab.sweeps.executors
from rnnlab.storage import ExperimentDirectory

signal.signal(signal.SIGINT, signal.default_int_handler)  # A shell's background job inherits SIG_IGN.
original_save_run = ExperimentDirectory.save_run

def save_run_and_wait(directory, run, checkpoint, record):
    original_save_run(directory, run, checkpoint, record)
    # Wait once, so that the process cannot finish before the signal arrives.
    if checkpoint.step >= float(os.environ.get("PAUSE_STEP", "inf")):
        del os.environ["PAUSE_STEP"]
        for _ in range(3000):
            time.sleep(0.01)

ExperimentDirectory.save_run = save_run_and_wait
rnnlab.sweeps.executors.MIN_SAVE_INTERVAL_SECONDS = 0.005
rnnlab.reporting.experiment_report.write_experiment_report = lambda results: None
sys.exit(rnnlab.cli.main())
"""
SETTINGS = {
    "models": "gru",
    "seeds": 2,
    "lr": 0.01,
    "task": "text",
    "hidden": 8,
    "steps": 800,
    "probe": False,
    "window": 6,
    "stride": 3,
    "dropout": 0.1,
    "weight_noise": 0.01,
    "stop_early": False,
}


def count_saved_updates(output_directory):
    return sum(read_checkpoint(run_directory).step for run_directory in output_directory.glob("runs/*"))


def wait_for_updates(process, output_directory, update_count):
    deadline = time.monotonic() + TIMEOUT_SECONDS
    while process.poll() is None and time.monotonic() < deadline:
        if count_saved_updates(output_directory) >= update_count:
            return
        time.sleep(0.005)


def test_killed_and_interrupted_runs_resume_bit_identically(tmp_path):
    (tmp_path / "a.txt").write_text("the rain in spain stays mainly in the plain. " * 60)
    command = [sys.executable, "-c", CLI_SCRIPT, "compare", *format_flags(SETTINGS)]
    command += ["--data", tmp_path / "a.txt", "--out"]
    reference_directory = tmp_path / "reference"
    resumed_directory = tmp_path / "resumed"
    subprocess.run([*command, reference_directory], check=True, timeout=TIMEOUT_SECONDS, capture_output=True)

    interruptions = [(signal.SIGKILL, -signal.SIGKILL, 300), (signal.SIGINT, 130, 600)]
    for signal_number, expected_status, pause_update_count in interruptions:
        initial_update_count = count_saved_updates(resumed_directory)
        environment = os.environ | {"PAUSE_STEP": str(pause_update_count)}
        with subprocess.Popen(
            [*command, resumed_directory], env=environment, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE
        ) as process:
            wait_for_updates(process, resumed_directory, initial_update_count + 100)
            process.send_signal(signal_number)
            assert b"Traceback" not in process.stderr.read()
            assert process.wait(60) == expected_status
        assert initial_update_count < count_saved_updates(resumed_directory) < 1600
    subprocess.run([*command, resumed_directory], check=True, timeout=TIMEOUT_SECONDS, capture_output=True)

    reference_records = ExperimentDirectory(reference_directory).list_records()
    resumed_records = ExperimentDirectory(resumed_directory).list_records()
    assert len(reference_records) == 2
    prefixes = ("state/", "best/", "history/")
    for reference_record, resumed_record in zip(reference_records, resumed_records, strict=True):
        assert resumed_record.result == reference_record.result
        assert reference_record.result["steps"] == 800
        expected = read_array_groups(reference_directory / "runs" / reference_record.run_id, *prefixes)
        actual = read_array_groups(resumed_directory / "runs" / reference_record.run_id, *prefixes)
        assert all(expected)  # A prefix that matches no array would compare nothing.
        np.testing.assert_equal(actual, expected)
