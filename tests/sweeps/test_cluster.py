"""A sweep on a local Dask cluster, bound to the loopback interface."""

import contextlib
import json
import subprocess
import sys

import distributed
import pandas as pd

import rnnlab as rl
from rnnlab.sweeps.scheduler import RunScheduler
from tests.small_configs import CUSTOM_CELL_SOURCE, SMALL_RUN

LOOPBACK_FLAGS = ("--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0")
WORKER_ARGUMENTS = ("worker", "--nthreads", "1", "--no-nanny")


@contextlib.contextmanager
def start_dask_process(working_directory, *arguments):
    command = [
        sys.executable,
        "-m",
        "dask",
        *arguments,
        *LOOPBACK_FLAGS,
        "--scheduler-file",
        "scheduler.json",
    ]
    with subprocess.Popen(command, cwd=working_directory, stderr=subprocess.DEVNULL) as process:
        try:
            yield process
        finally:
            process.kill()


def test_killed_worker_neither_loses_nor_duplicates_runs(tmp_path, monkeypatch):
    cluster_directory = tmp_path / "cluster"
    client_directory = tmp_path / "client"
    cluster_directory.mkdir()
    client_directory.mkdir()
    (client_directory / "custom.py").write_text(CUSTOM_CELL_SOURCE)
    (client_directory / "text.txt").write_text("the rain in spain stays mainly in the plain. " * 60)
    settings = SMALL_RUN | {
        "model": f"{client_directory}/custom.py:leaky",
        "task": "text",
        "data": client_directory / "text.txt",
        "seeds": 12,
    }
    expected = rl.sweep(out=tmp_path / "local_results", **settings)

    choose_vmap_sizes = RunScheduler.choose_vmap_sizes

    def hide_client_files(scheduler, runs):
        # The client has read its files by now. Moving them proves that workers need no shared file system.
        if client_directory.exists():
            client_directory.rename(tmp_path / "hidden")
        choose_vmap_sizes(scheduler, runs)

    monkeypatch.setattr(RunScheduler, "choose_vmap_sizes", hide_client_files)
    scheduler_file = cluster_directory / "scheduler.json"
    with (
        start_dask_process(cluster_directory, "scheduler", "--port", "0"),
        start_dask_process(cluster_directory, *WORKER_ARGUMENTS, "--name", "0") as first_worker,
        start_dask_process(cluster_directory, *WORKER_ARGUMENTS, "--name", "1") as second_worker,
        distributed.Client(scheduler_file=str(scheduler_file), set_as_default=False) as client,
    ):
        client.wait_for_workers(2, timeout=120)
        worker_processes = [first_worker, second_worker]
        worker_info = client.scheduler_info()["workers"]
        evaluations = []
        killed_workers = []

        def kill_busy_worker(event):
            evaluations.append((event["run"], event["step"]))
            if killed_workers:
                return
            busy_addresses = [address for address, task_keys in client.processing().items() if task_keys]
            if busy_addresses:
                worker = worker_processes[int(worker_info[busy_addresses[0]]["name"])]
                worker.kill()
                killed_workers.append(worker)

        address = json.loads(scheduler_file.read_text())["address"]
        table = rl.sweep(
            out=tmp_path / "cluster_results", scheduler=address, callback=kill_busy_worker, **settings
        )
    assert killed_workers
    assert len(evaluations) == len(set(evaluations)) == 12 * 5
    pd.testing.assert_frame_equal(table.drop(columns="seconds"), expected.drop(columns="seconds"))
