"""Batch loading and scoring for task tests, independent of the library's evaluation code."""

from itertools import islice

import jax
import numpy as np

from rnnlab.tasks import Score

SATURATED_LOGIT = 30.0


def load_split(task, name="test", max_batch_count=None):
    """Return the batches of a held-out split as NumPy arrays."""
    batches = islice(task.source.split(name), max_batch_count)
    return [jax.tree.map(np.asarray, batch) for batch in batches]


def sample_training_batches(task, update_indices, batch_size, seed=0):
    """Return the training batches of the updates `update_indices` as NumPy arrays."""
    key = jax.random.key(seed)

    @jax.jit
    def select_bucket(source, update_index):
        return source.select_bucket(key, update_index, batch_size)

    @jax.jit(static_argnums=2)
    def sample_batch(source, update_index, bucket_index):
        return source.sample_batch(key, update_index, batch_size, bucket_index)

    source = task.source
    batches = [
        sample_batch(source, update_index, int(select_bucket(source, update_index)))
        for update_index in update_indices
    ]
    return jax.tree.map(np.asarray, batches)


def make_valid_mask(batch):
    """Return a mask `[T, B]` that is false at padding."""
    sequence_length, batch_size = batch.inputs.shape[:2]
    lengths = np.full(batch_size, sequence_length) if batch.lengths is None else batch.lengths
    return np.arange(sequence_length)[:, None] < lengths


def make_loss_mask(task, batch):
    """Return a mask, `[B]` or `[T, B]`, of the targets that contribute to the loss."""
    valid_mask = make_valid_mask(batch)
    target_mask = valid_mask if task.target_at == "steps" else valid_mask[0]
    return target_mask if batch.scored is None else target_mask & batch.scored


def unpack_sequences(batches):
    """Return the unpadded inputs of every nonempty row."""
    sequences = []
    for batch in batches:
        for row_index, length in enumerate(make_valid_mask(batch).sum(0)):
            if length > 0:
                sequences.append(batch.inputs[:length, row_index])
    return sequences


def compute_score(task, batches, predict):
    """Score `predict(batch)`, whose result must broadcast to the shape of the model outputs."""
    outputs = []
    targets = []
    accuracy_masks = []
    for batch in batches:
        loss_mask = make_loss_mask(task, batch)
        accuracy_mask = loss_mask if batch.judged is None else batch.judged
        outputs.append(np.broadcast_to(predict(batch), (*loss_mask.shape, task.head.size))[loss_mask])
        targets.append(batch.targets[loss_mask])
        accuracy_masks.append(accuracy_mask[loss_mask])
    outputs = np.concatenate(outputs).astype(np.float32)
    targets = np.concatenate(targets)
    loss = np.asarray(jax.jit(task.head.loss)(outputs, targets)).mean(dtype=float)
    if task.head.correct is None:
        return Score(loss, np.nan)
    is_correct = np.asarray(jax.jit(task.head.correct)(outputs, targets))
    return Score(loss, is_correct[np.concatenate(accuracy_masks)].mean())


def make_one_hot_logits(class_indices, class_count):
    return SATURATED_LOGIT * np.eye(class_count)[class_indices]
