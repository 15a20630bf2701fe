"""Named public datasets, downloaded once and verified against a pinned SHA-256 digest."""

from pathlib import Path
from typing import NamedTuple

from rnnlab.utils.errors import InputError
from rnnlab.utils.system import get_cache_directory

TIMEOUT_SECONDS = 20


class RemoteDataset(NamedTuple):
    """The download location of a dataset, and the task that reads it."""

    task_name: str
    filename: str
    url: str
    sha256: str


DATASETS = {
    "jsb": RemoteDataset(
        task_name="music",
        filename="jsb-chorales-quarter.json",
        url="https://raw.githubusercontent.com/czhuang/JSB-Chorales-dataset/"
        "9a7f733ddb4ed91f48da64ac7f0f621c34aadd4d/jsb-chorales-quarter.json",
        sha256="2db9329f1881a1d3f49703ec556bf1d6f84b4f6c1d702c156536e93cf31e1c91",
    ),
    "tinyshakespeare": RemoteDataset(
        task_name="text",
        filename="tinyshakespeare.txt",
        url="https://raw.githubusercontent.com/karpathy/char-rnn/"
        "6f9487a6fe5b420b7ca9afb0d7c078e37c1d1b4e/data/tinyshakespeare/input.txt",
        sha256="86c4e6aa9db7c042ec79f339dcb96d42b0075e16b8fc2e86bf0ca57e2dc565ed",
    ),
    "mnist": RemoteDataset(
        task_name="images",
        filename="mnist.npz",
        url="https://storage.googleapis.com/tensorflow/tf-keras-datasets/mnist.npz",
        sha256="731c5ac602752760c8e48fbffcf8c3b850d9dc2a2aedcf2cc48468fc17b673d1",
    ),
}


def fetch_dataset(name: str) -> Path:
    """Return the cached file of the dataset `name`, downloading it if it is missing or corrupt."""
    import pooch

    dataset = DATASETS[name]
    cache_directory = get_cache_directory("data")
    try:
        path = pooch.retrieve(
            dataset.url,
            f"sha256:{dataset.sha256}",
            dataset.filename,
            cache_directory,
            downloader=pooch.HTTPDownloader(timeout=TIMEOUT_SECONDS),
        )
    except (OSError, ValueError) as error:
        # The errors of `requests` are OSErrors; pooch raises a plain ValueError for a wrong digest.
        cause = type(error).__name__ if isinstance(error, OSError) else "SHA-256 mismatch"
        raise InputError(
            f"Cannot download the dataset {name} into {cache_directory} ({cause}). "
            f"Save {dataset.url} as {dataset.filename} and pass it with --data {dataset.filename}."
        ) from error
    return Path(path)
