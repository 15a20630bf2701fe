"""Loading of torch state dicts from the file formats that cannot execute code."""

import zipfile
import zlib
from pathlib import Path

import numpy as np
import safetensors

from rnnlab.interop.torch_weights import RECURRENT_KEY_PATTERN, ImportedModel, Nonlinearity, import_state_dict
from rnnlab.utils.errors import InputError

PICKLE_SUFFIXES = (".pt", ".pth", ".ckpt", ".bin", ".pkl")
READ_ERRORS = (
    OSError,
    ValueError,
    TypeError,
    EOFError,
    zipfile.BadZipFile,
    zlib.error,
    safetensors.SafetensorError,
)


def load_weights(
    path: str | Path, nonlinearity: Nonlinearity | None = None, *, prefix: str | None = None
) -> ImportedModel:
    """Import the recurrent module of a torch state dict in a .safetensors or .npz file.

    Args:
        path: The file. Only the arrays of recurrent modules are read from it.
        nonlinearity: "tanh" or "relu". Required for an `nn.RNN`, whose state dict does not store it.
        prefix: The name of the module to import, such as "encoder.rnn". Required if there are several.

    Returns:
        The named tuple `(model, params, input_size)`: the results of `from_torch`, and the number of input
        features.

    Raises:
        InputError: If the file does not exist, has another format or is corrupt, or if `from_torch` rejects
            its contents. Pickle files such as .pt are rejected because loading them can execute code.

    Examples:
        >>> import numpy as np
        >>> import rnnlab as rl
        >>> np.savez("model.npz", weight_ih_l0=np.zeros((16, 3)), weight_hh_l0=np.zeros((16, 4)))
        >>> model, params, input_size = rl.interop.load_weights("model.npz")
        >>> params["gates"].gates, input_size
        (('input', 'forget', 'candidate', 'output'), 3)
    """
    path = Path(path).expanduser()
    suffix = path.suffix.lower()
    if not path.is_file():
        raise InputError(f"No such file: {path}. Pass the path of a .safetensors or .npz weight file.")
    if suffix in PICKLE_SUFFIXES:
        raise InputError(
            f"{path} is a pickle file, which can execute code when it is loaded. Convert it with torch: "
            "safetensors.torch.save_file(torch.load(FILE, weights_only=True), 'model.safetensors')."
        )
    if suffix not in (".safetensors", ".npz"):
        raise InputError(f"The weight file must have the extension .safetensors or .npz, got {path.name!r}.")
    try:
        state_dict = _read_npz(path) if suffix == ".npz" else _read_safetensors(path)
    except READ_ERRORS as error:
        raise InputError(f"Cannot read {path} as {suffix}: {error}") from error
    return import_state_dict(state_dict, nonlinearity, prefix)


def _read_npz(path: Path) -> dict[str, np.ndarray]:
    with path.open("rb") as stream, np.lib.npyio.NpzFile(stream, allow_pickle=False) as archive:
        return {name: archive[name] for name in filter(RECURRENT_KEY_PATTERN.fullmatch, archive)}


def _read_safetensors(path: Path) -> dict[str, np.ndarray]:
    with safetensors.safe_open(path, framework="numpy") as archive:
        names = filter(RECURRENT_KEY_PATTERN.fullmatch, archive.keys())
        return {name: archive.get_tensor(name) for name in names}
