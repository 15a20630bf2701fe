"""Formatting of the differences between a saved identity and the requested identities, for error messages."""

from collections.abc import Iterable

from rnnlab.storage.json_documents import JsonObject
from rnnlab.training.identity import DATA_KEY, MODEL_CODE_KEY, OPTIMIZER_CODE_KEY, TASK_CODE_KEY

MAX_REPORTED_CHANGES = 4
FINGERPRINT_KEYS = (DATA_KEY, MODEL_CODE_KEY, TASK_CODE_KEY, OPTIMIZER_CODE_KEY)


def describe_nearest_changes(saved_identity: JsonObject, requested_identities: Iterable[JsonObject]) -> str:
    """Describe the differences between `saved_identity` and the most similar requested identity."""
    change_lists = (_list_changes(saved_identity, identity) for identity in requested_identities)
    fewest_changes = min(change_lists, key=len)
    return "; ".join(fewest_changes[:MAX_REPORTED_CHANGES])


def _list_changes(saved_identity: JsonObject, requested_identity: JsonObject) -> list[str]:
    changes = []
    for key in saved_identity | requested_identity:
        if saved_identity.get(key) != requested_identity.get(key):
            changes.append(_describe_change(key, saved_identity, requested_identity))
    return changes


def _describe_change(key: str, saved_identity: JsonObject, requested_identity: JsonObject) -> str:
    saved_value = saved_identity.get(key, "not set")
    requested_value = requested_identity.get(key, "not set")
    if key in FINGERPRINT_KEYS:
        return f"the {key} fingerprint was {saved_value} and is now {requested_value}"
    if key == "decay_steps" and saved_value and requested_value:
        return (
            f"its learning rate decays over {saved_value} steps (set decay_steps={saved_value} to resume it)"
        )
    return f"{key} was {saved_value} and is now {requested_value}"
