"""ReCo-RL's relevance: BLEU in which the nouns that people wrote about the photo weigh more."""

from collections import Counter, defaultdict
from collections.abc import Callable, Mapping, Sequence
from functools import cache, lru_cache
from pathlib import Path

from taleframe.errors import TaleframeError
from taleframe.rewards.base import Reward, Sample, Setup
from taleframe.rewards.bleu import ORDERS, brevity, ngrams
from taleframe.story import scored_passages

_EXPONENTS = (0.4, 0.3, 0.2, 0.1)
_NOUN_WEIGHT = 5
_SHORTEST_REFERENCE = 5

Lemmatised = tuple[list[str], list[str]]  # a passage's words with each noun as its lemma, and those lemmas


def prepare(setup: Setup) -> Reward:
    read = _lemmatiser()
    written = defaultdict[Path, list[str]](list)
    for story in (*setup.train, *setup.validation):
        for photo, passage in zip(story.photos, scored_passages(story), strict=True):
            written[photo].append(passage)

    @cache
    def shares(photo: Path) -> dict[str, float]:
        nouns = Counter(noun for passage in written[photo] for noun in read(passage)[1])
        return {noun: count / nouns.total() for noun, count in nouns.items()}

    def rate(sample: Sample) -> list[float]:
        rows = zip(sample.passages, sample.human, sample.album.photos, strict=True)
        return [relevance(read(ours)[0], read(theirs)[0], shares(photo)) for ours, theirs, photo in rows]

    return lambda samples: list(map(rate, samples))


def relevance(words: Sequence[str], human: Sequence[str], shares: Mapping[str, float]) -> float:
    """Return smoothed BLEU in which each n-gram weighs more by its nouns' `shares` of the photo's nouns."""

    def weighed(counts: Counter[tuple[str, ...]]) -> float:
        return sum(n * (1 + _NOUN_WEIGHT * sum(shares.get(w, 0) for w in gram)) for gram, n in counts.items())

    if set(words).isdisjoint(human):
        return 0.0
    score = brevity(len(words), max(len(human), _SHORTEST_REFERENCE))
    for n, exponent in zip(ORDERS, _EXPONENTS, strict=True):
        ours = ngrams(words, n)
        score *= ((weighed(ours & ngrams(human, n)) + 1) / (max(1, weighed(ours)) + 1)) ** exponent
    return score


def _lemmatiser() -> Callable[[str], Lemmatised]:
    """Return a cached function that tags a passage and lemmatises its nouns."""
    try:
        from simplemma import lemmatize
        from textblob.en.taggers import PatternTagger
    except ImportError as error:
        raise TaleframeError(
            f"The relevance reward needs {error.name}. Install taleframe[reco-rl]."
        ) from None
    tagger = PatternTagger()

    @lru_cache(maxsize=2**16)
    def read(passage: str) -> Lemmatised:
        tagged = tagger.tag(passage, tokenize=False) if passage else []
        # The tagger takes whatever it does not know for a noun, placeholders included.
        marked = [(word, tag.startswith("NN") and word[0].isalpha()) for word, tag in tagged]
        lemmas = [(lemmatize(word, "en").lower() if noun else word, noun) for word, noun in marked]
        return [word for word, _ in lemmas], [word for word, noun in lemmas if noun]

    return read
