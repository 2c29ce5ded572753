"""Align the systems' stories with their references, in the scoring form, and add the two baselines."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from taleframe.corpus.outputs import SystemStory
from taleframe.errors import TaleframeError, a_few
from taleframe.metrics.base import Item, System, Text
from taleframe.metrics.protocols import Protocol
from taleframe.progress import log
from taleframe.story import Story
from taleframe.text import is_tokenised, one_line, scoring_form

MAX_TOKENS = 10_000  # a story of 500 photos has about 7,000
CONSTANT = "constant story"
HUMAN = "human story"

_CONSTANT_STORY = (
    "the family got together for a party .",
    "there were a lot of people there .",
    "they had a lot of fun .",
    "we had a great time .",
    "at the end of the day , everyone was happy to be there .",
)
_PUNCTUATION = frozenset("'' ' `` ` . ? ! , : - -- ... ;".split())  # what the COCO tokeniser deletes


class SystemBuilder:
    """Makes the `System` objects that metrics take. `punctuation` and `idf` are as for `taleframe.score`."""

    def __init__(self, punctuation: bool, idf: str) -> None:
        self._dropped = frozenset() if punctuation else _PUNCTUATION
        self._idf = idf

    def from_data(
        self, told: Mapping[str, Sequence[SystemStory]], protocol: Protocol, subset: bool, baselines: bool
    ) -> list[System]:
        """Return systems whose items are those of a data set.

        An item that a system lacks is an error, or with `subset` is left out for all systems.
        """
        chosen = {name: protocol.choose(each, name) for name, each in told.items()}
        for name, covered in chosen.items():
            if not subset and (missing := [item for item in protocol.items if item not in covered]):
                others = f", or for {len(missing) - 1:,} more" if missing[1:] else ""
                raise TaleframeError(
                    f"{name} has no story for {protocol.describe(missing[0])}{others}. "
                    "Use `subset` to score the items that all the systems have."
                )
        human = {item: self._references(stories) for item, stories in protocol.items.items()}
        ids = [item for item in human if all(item in covered for covered in chosen.values())]
        items = {
            name: [self._item(name, covered[item], human[item]) for item in ids]
            for name, covered in chosen.items()
        }
        for name, own in items.items():
            if empty := [item.id for item in own if not item.story.tokens]:
                log.warning("%s has no text for %s. That is scored as an empty story.", name, a_few(empty))
        all_references = [tuple(text for _, text in written) for written in human.values()]
        systems = [self._system(name, each, all_references) for name, each in items.items()]
        if baselines:
            systems += self._baselines(protocol, human, ids, all_references)
        return [replace(s, items=[_captioned(item, protocol.captions) for item in s.items]) for s in systems]

    def _baselines(
        self,
        protocol: Protocol,
        human: Mapping[str, list[tuple[tuple[Path, ...], Text]]],
        ids: Sequence[str],
        all_references: list[tuple[Text, ...]],
    ) -> list[System]:
        """Return the constant story, and each item's first human story against its other ones."""
        constant = [SystemStory(item, _CONSTANT_STORY, protocol.items[item][0].photos) for item in ids]
        first = [
            SystemStory(item, human[item][0][1].passages, human[item][0][0])
            for item in ids
            if human[item][1:]
        ]
        rest = [texts[1:] or texts for texts in all_references]
        return [
            self._system(CONSTANT, [self._item(CONSTANT, c, human[c.key]) for c in constant], all_references),
            self._system(HUMAN, [self._item(HUMAN, h, human[h.key][1:], True) for h in first], rest),
        ]

    def from_strings(
        self, told: Mapping[str, Sequence[str]], references: Sequence[Sequence[str]], baselines: bool
    ) -> list[System]:
        """Return systems in which story i is scored against `references[i]`."""
        human = [
            tuple(self._text([text], f"A reference of item {at}") for text in texts if text.strip())
            for at, texts in enumerate(references)
        ]
        if baselines and CONSTANT in told:
            raise TaleframeError(f"A baseline is named {CONSTANT!r}. Give the system another name.")
        told = {**told, CONSTANT: [" ".join(_CONSTANT_STORY)] * len(human)} if baselines else told
        systems = []
        for name, stories in told.items():
            texts = [self._text([story], f"The story of {name} for {at}") for at, story in enumerate(stories)]
            items = [Item(str(at), *pair) for at, pair in enumerate(zip(texts, human, strict=True))]
            systems.append(self._system(name, items, human))
        if baselines:
            items = [Item(str(at), texts[0], texts[1:]) for at, texts in enumerate(human) if texts[1:]]
            systems.append(self._system(HUMAN, items, [texts[1:] or texts for texts in human]))
        return systems

    def _system(self, name: str, items: list[Item], all_references: list[tuple[Text, ...]]) -> System:
        documents = all_references if self._idf == "split" else [item.references for item in items]
        return System(name, items, [texts for texts in documents if texts])

    def _references(self, stories: Sequence[Story]) -> list[tuple[tuple[Path, ...], Text]]:
        """Return the references among these stories, each with its photos. VIST's text is unchanged."""
        texts = [
            self._text(s.anonymised or s.sentences or [s.text], f"The reference {s.id}", bool(s.anonymised))
            for s in stories
        ]
        return [(story.photos, text) for story, text in zip(stories, texts, strict=True) if text.tokens]

    def _item(
        self,
        name: str,
        told: SystemStory,
        human: Sequence[tuple[tuple[Path, ...], Text]],
        tokenised: bool = False,
    ) -> Item:
        story = self._text(told.passages, f"The story of {name} for {told.key}", tokenised).split_among(
            told.photos
        )
        by_photo = defaultdict[Path, list[str]](list)
        for photos, text in human:
            for photo, passage in zip(photos, text.passages, strict=False):
                by_photo[photo] += [passage] if len(photos) == len(text.passages) else []
        passages = tuple(tuple(by_photo[photo]) for photo in told.photos)
        return Item(
            told.key, story, tuple(text for _, text in human), told.photos, passages, topic=told.topic
        )

    def _text(self, passages: Sequence[str], what: str, tokenised: bool = False) -> Text:
        """Bring passages to the scoring form, unless they are `tokenised`. `what` names them in an error."""
        fits = sum(map(len, passages)) <= 20 * MAX_TOKENS  # so that a huge one is refused unread
        formed = tuple(passages) if tokenised or not fits else in_scoring_form(passages)
        if not fits or len(tokens := " ".join(formed).split()) > MAX_TOKENS:
            raise TaleframeError(f"{what} is over the limit of {MAX_TOKENS:,} tokens. Shorten or remove it.")
        if self._dropped:
            tokens = [token for token in tokens if token not in self._dropped]
        return Text(formed, " ".join(tokens), not (tokenised or "".join(passages).islower()))


def _captioned(item: Item, captions: Mapping[Path, str]) -> Item:
    """Return the item with its photos' captions, if every photo has one."""
    complete = captions and all(photo in captions for photo in item.photos)
    return replace(item, captions=tuple(captions[photo] for photo in item.photos)) if complete else item


def in_scoring_form(passages: Sequence[str]) -> tuple[str, ...]:
    """Return a story's passages in the scoring form, without tokenising them a second time."""
    tidy = tuple(map(one_line, passages))
    return tidy if is_tokenised(" ".join(tidy)) else tuple(map(scoring_form, tidy))
