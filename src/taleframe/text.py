"""Convert a passage between its two forms.

The scoring form is VIST's: `[male] did n't like location .`
The reading form is for people: `A man didn't like the place.`
"""

import re
import unicodedata

_TITLES = "mr|mrs|ms|dr|st|mt|jr|sr|vs"
_TOKEN = re.compile(
    rf"""\[(?:male|female|location|organization)\] | <unk>
    | \b(?:{_TITLES})\.(?=\s+\S) | \b(?:[a-z]\.){{2,}}(?=\s+\S)  # an abbreviation keeps its stop
    | \w+?(?=n't\b) | n't\b | '(?:s|re|m|ve|ll|d)\b
    | \d+(?:[.,:]\d+)+\w*
    | \w+(?:(?:[-/]|'(?!(?:s|re|m|ve|ll|d)\b))\w+)*
    | \.{{2,}} | -- | `` | '' | \S""",
    re.VERBOSE,
)
_UNTOKENISED = re.compile(
    rf"""[A-Z"“”‘’…] | \(\w | [\w\]](?:[,!?;:)]|\.\.\.)(?:\s|$) | [\w\]]\.$ | \w(?:n't|'s|'re|'m|'ve|'ll|'d)\b
    | (?<![\w.])(?!(?:{_TITLES})\.)\w\w+\.\s | \]\.\s""",
    re.VERBOSE,
)
_PLAIN_PUNCTUATION = str.maketrans({"’": "'", "‘": "'", "“": '"', "”": '"', "…": "..."})
_REPLACEMENTS = {
    "male": ("a", "man"),
    "female": ("a", "woman"),
    "location": ("the", "place"),
    "organization": ("the", "group"),
}
_DETERMINER = r"(?:\b(?P<determiner>the|an?|this|that|my|our|your|his|their) )?"
_BRACKETED = re.compile(
    rf"{_DETERMINER}\[(?P<kind>{'|'.join(_REPLACEMENTS)})\](?: \[(?P=kind)\])*", re.IGNORECASE
)
_BARE = re.compile(rf"{_DETERMINER}(?<![\w-])(?P<kind>location|organization)(?: (?P=kind))*(?![\w-])")


def one_line(text: str) -> str:
    """Return the text with single spaces, and no line breaks, control characters or lone surrogates."""
    if not text.isprintable():
        text = "".join(" " if unicodedata.category(c) in ("Cc", "Cs") else c for c in text)
    return " ".join(unicodedata.normalize("NFC", text).split())


def join_notes(*notes: str) -> str:
    """Join notes into one, each as a sentence of its own."""
    *others, last = list(dict.fromkeys(filter(None, notes))) or [""]
    return " ".join([*(note if note[-1] in ".!?" else f"{note}." for note in others), last])


def scoring_form(text: str) -> str:
    """Return the text in lower case, with punctuation and clitics split off and placeholders whole."""
    text = one_line(text.lower()).translate(_PLAIN_PUNCTUATION)
    text = re.sub(r'(^|[ (])"(?=\S)', r"\1 `` ", text).replace('"', " '' ")
    return " ".join(_TOKEN.findall(text))


def is_tokenised(story: str) -> bool:
    """Return whether a story is in the scoring form already, so that odd tokens (`w/`) can stay."""
    return bool(re.search(r" [.!?]", story)) and not _UNTOKENISED.search(story)


def as_scored(text: str) -> str:
    """Return the text in the scoring form, without tokenising it again if it is in that form already."""
    text = one_line(text)
    return text if is_tokenised(text) else scoring_form(text)


def sentences_of(text: str) -> list[str]:
    """Split a text in the scoring form into sentences.

    A run of marks, or a closing quote, stays with the sentence that it ends.
    """
    return re.split(r"(?:(?<= [.!?])|(?<= [.!?] '')) (?![.!?]+(?: |$)|'')", text) if text else []


def reading_form(text: str, *, keep_placeholders: bool = False, was_cased: bool = False) -> str:
    """Return the text with capitals, joined punctuation and plain words in place of placeholders.

    `was_cased` says that the text once had capitals, so its "location" is a word and not a placeholder.
    """
    text = one_line(text)
    if not keep_placeholders:
        # "location" and "organization" are also ordinary words, so only VIST's own text loses them.
        from_vist = not was_cased and text == scoring_form(text)
        text = _BRACKETED.sub(_replacement, text)
        if from_vist:
            text = _BARE.sub(_replacement, text)
    text = re.sub(r" (n't|'(?:s|re|m|ve|ll|d))\b", r"\1", text)
    text = re.sub(r"(?<=s) '(?= )", "'", text)
    text = re.sub(r"`` ?", '"', re.sub(r" ?''", '"', text))
    text = re.sub(r" ([.,!?;:%)]+)(?!\w)", r"\1", text)
    text = re.sub(r"([($#]) ", r"\1", text)
    text = re.sub(r"\bi\b(?!\.e)", "I", text)
    text = re.sub(r"\b(?:mr|mrs|ms|dr|st|mt)\.", lambda title: title[0].capitalize(), text)
    return re.sub(r"""(^["'(]*|(?<![.]\w)(?<![.])[.!?]"? "?)(\w)""", lambda m: m[1] + m[2].upper(), text)


def _replacement(match: re.Match[str]) -> str:
    article, noun = _REPLACEMENTS[match["kind"].lower()]
    determiner = match["determiner"] or article
    return f"{determiner[0] if determiner.lower() == 'an' else determiner} {noun}"
