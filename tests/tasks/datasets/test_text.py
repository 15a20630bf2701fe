"""Tests of the task `text` and its n-gram baseline."""

import json
import math
import unicodedata
from collections import Counter

import numpy as np
import pytest
from hypothesis import given, strategies as st

import rnnlab as rl
from rnnlab.tasks.datasets import ngrams
from rnnlab.tasks.datasets.registry import restore_task
from rnnlab.tasks.datasets.text import TextCodec
from tests.tasks.helpers import load_split, make_loss_mask

CORPUS = "naïve café 🙂\nनमस्ते दुनिया\n你好 世界\n" * 20
CODE_POINT_COUNT = 1_114_112


def write_corpus(tmp_path, content):
    path = tmp_path / "text.txt"
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path


def compute_reference_ngram_loss(tokens, vocabulary_size, order, train_end, test_start):
    ngram_counts = Counter(tuple(tokens[end - order : end]) for end in range(order, train_end + 1))
    context_counts = Counter(ngram[:-1] for ngram in ngram_counts.elements())
    losses = []
    for end in range(test_start + 1, len(tokens) + 1):
        ngram = tuple(tokens[end - order : end])
        probability = (ngram_counts[ngram] + 0.1) / (context_counts[ngram[:-1]] + 0.1 * vocabulary_size)
        losses.append(-math.log(probability))
    return np.mean(losses)


@given(
    st.lists(st.sampled_from([0, 1, 2, CODE_POINT_COUNT - 1]), min_size=30, max_size=80),
    st.sampled_from([1, 3]),
)
def test_ngram_loss_matches_reference_for_largest_vocabulary(tokens, order):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(ngrams, "CHUNK_SIZE", 7)
        loss = ngrams.compute_ngram_loss(np.array(tokens, np.uint32), CODE_POINT_COUNT, order, 20, 25)
    assert loss == pytest.approx(compute_reference_ngram_loss(tokens, CODE_POINT_COUNT, order, 20, 25))


def test_text_splits_characters_in_order_with_trigram_baseline(tmp_path):
    task = rl.tasks.text(write_corpus(tmp_path, CORPUS), length=7)
    valid_start = len(CORPUS) * 90 // 100
    test_start = len(CORPUS) * 95 // 100
    for split_name, expected in (("valid", CORPUS[valid_start:test_start]), ("test", CORPUS[test_start:])):
        batches = load_split(task, split_name)
        tokens = np.concatenate([batch.targets[make_loss_mask(task, batch)] for batch in batches])
        assert TextCodec.from_json(task.encoding).decode(tokens) == expected

    vocabulary_size = len(set(CORPUS))
    expected_baseline = compute_reference_ngram_loss(CORPUS, vocabulary_size, 3, valid_start, test_start)
    assert task.baseline == pytest.approx(expected_baseline)
    assert task.symbols == vocabulary_size
    assert task.bits == "character"
    assert task.infer_batch_shapes(3).inputs.shape == (7, 3)


def test_text_fingerprint_ignores_bom_line_endings_and_normalization(tmp_path):
    def get_fingerprint(content):
        return rl.tasks.text(write_corpus(tmp_path, content)).fingerprint

    variants = [CORPUS, "\ufeff" + CORPUS, CORPUS.replace("\n", "\r\n"), unicodedata.normalize("NFD", CORPUS)]
    assert len(set(map(get_fingerprint, variants))) == 1
    assert get_fingerprint(CORPUS) != get_fingerprint(CORPUS.replace("caf", "fac", 1))


def test_word_vocabulary_excludes_rare_and_held_out_words(tmp_path):
    path = write_corpus(tmp_path, "once\n" + "the cat  saw the dog\n" * 20 + "late late\n")
    codec = TextCodec.from_json(rl.tasks.text(path, unit="word").encoding)
    assert set(codec.vocabulary) == {"<unk>", "\n", "the", "cat", "saw", "dog"}
    assert codec.decode(codec.encode("the late\ndog"), prefix="so") == "so the <unk>\ndog"
    assert rl.tasks.text(path, unit="word", vocabulary=2).encoding["symbols"] == ["<unk>", "the"]


def test_restored_text_task_has_batch_shapes_but_no_data(tmp_path):
    task = rl.tasks.text(write_corpus(tmp_path, CORPUS))
    restored_task = restore_task(json.loads(json.dumps(task.encoding)))
    assert restored_task.head.size == task.head.size
    assert restored_task.infer_batch_shapes().fresh is not None
    with pytest.raises(rl.InputError, match="without its data"):
        restored_task.source.split("test")


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        ("", {}, "is empty"),
        ("\ufeff \n\n", {}, "empty except for whitespace"),
        ("short", {}, "too short"),
        (CORPUS.encode("utf-16"), {}, "not UTF-8"),
        ("".join(f"第{index}行\n" for index in range(50)), {"unit": "word"}, "unit=character"),
    ],
    ids=["empty", "whitespace", "short", "utf16", "no_repeated_word"],
)
def test_text_rejects_invalid_files(tmp_path, content, options, message):
    with pytest.raises(rl.InputError, match=message):
        rl.tasks.text(write_corpus(tmp_path, content), **options)
