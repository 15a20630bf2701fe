"""The task `text`: character-level or word-level language modeling."""

import io
import sys
import unicodedata
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path
from typing import Annotated, ClassVar, Literal, Self

import jax.numpy as jnp
import numpy as np
from msgspec import Meta

from rnnlab import heads
from rnnlab.config.validation import SequenceLength, convert_value, validate_arguments
from rnnlab.tasks.batch import Batch
from rnnlab.tasks.codec import KIND_KEY, FormattedSample, ModelRunner, PredictionColumns
from rnnlab.tasks.datasets.fingerprint import compute_fingerprint
from rnnlab.tasks.datasets.ngrams import compute_ngram_loss
from rnnlab.tasks.datasets.tabulation import ACTUAL_COLUMN, PREDICTED_COLUMN, PROBABILITY_COLUMN, STEP_COLUMN
from rnnlab.tasks.readers import files
from rnnlab.tasks.sources import MissingDataSource, PackedSequences, StreamSource
from rnnlab.tasks.task import Encoding, Task
from rnnlab.utils.errors import InputError

TokenUnit = Literal["character", "word"]

DEFAULT_SETTINGS = {
    "hidden": 128,
    "batch": 32,
    "steps": 1000,
    "eval_every": 100,
    "schedule": "inverse",
    "lr": 0.015,
    "lrs": (0.01, 0.03, 0.09),
    "seeds": 2,
}
DEFAULT_GENERATION_LENGTH = 500
MAX_FILE_BYTES = 200 * files.MEGABYTE
MIN_TOKEN_COUNT = 40
UNKNOWN_TOKEN = "<unk>"
UNKNOWN_TOKEN_ID = 0
NEWLINE = "\n"

# Keys of encoding.json.
UNIT_KEY = "unit"
VOCABULARY_KEY = "symbols"


@validate_arguments
def text(
    data: str | Path = "tinyshakespeare",
    length: SequenceLength = 50,
    *,
    unit: TokenUnit = "character",
    vocabulary: Annotated[int, Meta(ge=2, le=200_000)] = 10_000,
) -> Task:
    """Predict the next character, or with unit=word the next word, of a UTF-8 text.

    This is language modeling as in Mikolov et al. (2010). The text is normalized to NFC and split 90/5/5 in
    order. It is a stream: the state carries over between consecutive training windows.

    Args:
        data: A UTF-8 text file, or "tinyshakespeare", which is downloaded on first use.
        length: The number of tokens per training window.
        unit: "character", or "word" for whitespace-separated words and newlines.
        vocabulary: The maximum vocabulary size for words. Less frequent words, and those that occur only once
            in the training split, become `<unk>`.

    Returns:
        The task. Its baseline is a trigram model for characters and a unigram model for words.

    Raises:
        InputError: If an option is invalid, or the file is missing, not UTF-8, over 200 MB or shorter than
            40 tokens.

    Examples:
        >>> from pathlib import Path
        >>> import rnnlab as rl
        >>> _ = Path("corpus.txt").write_text("to be or not to be " * 10)
        >>> task = rl.tasks.text("corpus.txt", length=8)
        >>> task.symbols, task.baseline_name
        (7, 'trigram')
    """
    corpus = read_corpus(data)
    token_count = len(corpus) if unit == "character" else sum(1 for _ in _iterate_words(corpus))
    if token_count < MIN_TOKEN_COUNT:
        raise InputError(
            f"{data} is too short to split: it has {token_count} {unit}s, and the minimum is {MIN_TOKEN_COUNT}."
        )
    valid_start = token_count * 90 // 100
    test_start = token_count * 95 // 100

    if unit == "character":
        codec = TextCodec(unit, tuple(sorted(set(corpus))))
        ngram_order = 3
        baseline_name = "trigram"
    else:
        train_words = islice(_iterate_words(corpus), valid_start)
        codec = TextCodec(unit, _build_word_vocabulary(train_words, vocabulary, str(data)))
        ngram_order = 1
        baseline_name = "unigram"
    vocabulary_size = len(codec.vocabulary)
    tokens = codec.encode(corpus)

    smoothed_counts = np.ones(vocabulary_size)
    np.add.at(smoothed_counts, tokens[:valid_start], 1.0)
    stream = PackedSequences(jnp.asarray(tokens[:-1]), jnp.asarray(tokens[1:]))
    return replace(
        codec.restore_task(),
        sample=StreamSource(stream, (valid_start - 1, test_start - 1), length, vocabulary_size),
        baseline=compute_ngram_loss(tokens, vocabulary_size, ngram_order, valid_start, test_start),
        baseline_name=baseline_name,
        output_bias=np.log(smoothed_counts / smoothed_counts.sum()).astype(np.float32),
        defaults=DEFAULT_SETTINGS,
        fingerprint=compute_fingerprint(tokens, codec.to_json()),
    )


@dataclass(frozen=True)
class TextCodec:
    """The codec of the task `text`.

    Attributes:
        unit: Whether a token is a character or a word.
        vocabulary: The string of each token id. A word vocabulary starts with `<unk>`.
    """

    KIND: ClassVar[str] = "text"
    SUPPORTS_MIDI: ClassVar[bool] = False

    unit: TokenUnit
    vocabulary: tuple[str, ...]

    @classmethod
    def from_json(cls, encoding: Encoding) -> Self:
        """Create the codec from the content of encoding.json."""
        return cls(encoding[UNIT_KEY], tuple(encoding[VOCABULARY_KEY]))

    def to_json(self) -> Encoding:
        """Return the content of encoding.json."""
        return {KIND_KEY: self.KIND, UNIT_KEY: self.unit, VOCABULARY_KEY: list(self.vocabulary)}

    def restore_task(self) -> Task:
        """Return the task without its data."""
        token = jnp.zeros((1, 1), jnp.int32)
        return Task(
            MissingDataSource(Batch(token, token, fresh=jnp.ones(1, bool))),
            heads.categorical(len(self.vocabulary)),
            baseline=np.nan,
            target_at="steps",
            symbols=len(self.vocabulary),
            feedback=lambda targets, inputs: targets,
            bits=self.unit,
            encoding=self.to_json(),
        )

    def encode(self, content: str) -> np.ndarray:
        """Return the token ids of `content`. An unknown word is `<unk>`; an unknown character is an error."""
        content = _normalize_unicode(content)
        dtype = np.min_scalar_type(len(self.vocabulary))
        if self.unit == "character":
            return self._encode_characters(content, dtype)
        token_ids = {word: token_id for token_id, word in enumerate(self.vocabulary)}
        return np.fromiter((token_ids.get(word, UNKNOWN_TOKEN_ID) for word in _iterate_words(content)), dtype)

    def decode(self, tokens: Iterable[int], prefix: str = "") -> str:
        """Return `prefix` followed by the text of `tokens`."""
        strings = [self.vocabulary[token] for token in tokens]
        if self.unit == "character":
            return prefix + "".join(strings)
        lines = " ".join(strings).split(NEWLINE)
        continuation = NEWLINE.join(line.strip(" ") for line in lines)
        needs_separator = bool(prefix[-1:].strip() and continuation[:1].strip())
        return f"{prefix} {continuation}" if needs_separator else prefix + continuation

    def predict(self, runner: ModelRunner, data: object) -> PredictionColumns:
        """Predict each token after the first, and the token after the last, from the tokens before it."""
        tokens = self.encode(read_corpus(data))
        predictions = runner.predict(tokens.astype(np.int32), np.array([len(tokens)]))
        vocabulary = np.array(self.vocabulary, object)
        return {
            STEP_COLUMN: np.arange(len(tokens)) + 1,
            ACTUAL_COLUMN: [*vocabulary[tokens[1:]], None],
            PREDICTED_COLUMN: vocabulary[predictions.values],
            PROBABILITY_COLUMN: predictions.probabilities,
        }

    def generate(self, runner: ModelRunner, prompt: object, time_step_count: int | None) -> str:
        """Return the string `prompt` followed by the sampled text."""
        prompt_text = convert_value("prompt", prompt, str | None)
        prompt_tokens = self.encode(prompt_text or "").astype(np.int32)
        if len(prompt_tokens) == 0:
            prompt_tokens = np.array([self._find_start_token()], np.int32)
        tokens = runner.sample(prompt_tokens, time_step_count or DEFAULT_GENERATION_LENGTH)
        return self.decode(tokens, prefix="" if prompt is None else str(prompt))

    def resolve_prompt(self, prompt_text: str | None, prompt_file: str | None) -> object:
        """Return the content of `prompt_file` if there is one, else `prompt_text`."""
        return prompt_text if prompt_file is None else read_corpus(prompt_file)

    def format_sample(self, sample: str) -> FormattedSample:
        """Return the text with a final newline."""
        return sample + NEWLINE

    def _encode_characters(self, content: str, dtype: np.dtype) -> np.ndarray:
        invalid_id = len(self.vocabulary)
        ids_by_code_point = np.full(sys.maxunicode + 1, invalid_id, dtype)
        ids_by_code_point[[ord(character) for character in self.vocabulary]] = np.arange(len(self.vocabulary))
        code_points = np.frombuffer(content.encode("utf-32-le", "surrogatepass"), "<u4")
        tokens = ids_by_code_point[code_points]
        if (tokens == invalid_id).any():
            index = int(tokens.argmax())
            line_number = content.count(NEWLINE, 0, index) + 1
            raise InputError(
                f"The character {content[index]!r} (line {line_number}) is not in the model's vocabulary."
            )
        return tokens

    def _find_start_token(self) -> int:
        """Return the token that replaces an empty prompt: a newline, else a space, else the first token."""
        for separator in (NEWLINE, " "):
            if separator in self.vocabulary:
                return self.vocabulary.index(separator)
        return 0


def read_corpus(data: object) -> str:
    """Read and normalize the text of a file or a named dataset."""
    path = files.resolve_data_file(convert_value("data", data, str | Path), "text", MAX_FILE_BYTES)
    corpus = _normalize_unicode(files.read_text(path))
    if not corpus.strip():
        raise InputError(f"{path} is empty except for whitespace.")
    return corpus


def _normalize_unicode(content: str) -> str:
    """Apply NFC, so that an accented letter is one character in either Unicode representation."""
    return unicodedata.normalize("NFC", content)


def _iterate_words(content: str) -> Iterator[str]:
    """Yield the whitespace-separated words, and a newline token at the end of each line."""
    for line in io.StringIO(content):
        yield from line.split()
        if line.endswith(NEWLINE):
            yield NEWLINE


def _build_word_vocabulary(words: Iterable[str], max_size: int, source_name: str) -> tuple[str, ...]:
    """Return `<unk>` and the most frequent words. Words that occur once are omitted, so that `<unk>` is trained."""
    word_counts = Counter(words)
    word_counts.pop(UNKNOWN_TOKEN, None)
    frequent_words = [word for word, count in word_counts.most_common(max_size - 1) if count > 1]
    if set(frequent_words) <= {NEWLINE}:
        raise InputError(f"{source_name} has no repeated whitespace-separated word. Use text:unit=character.")
    return (UNKNOWN_TOKEN, *frequent_words)
