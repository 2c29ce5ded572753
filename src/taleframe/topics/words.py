"""Tell content words from function words, in text that is in the scoring form."""

DETERMINERS = frozenset("the a an our my his her their its this that these those some 's".split())
PREPOSITIONS = frozenset(
    """about above across after against along among around at before behind below beside between by down
    during for from in inside into near of off on onto out outside over past through to toward towards
    under until up upon with within without""".split()
)
IRREGULAR_PAST = frozenset(
    """was were had did went got took saw came made ate drank found gave sat stood ran rode drove flew
    began brought bought felt thought knew left met put set spent told said sang threw won wore woke fell
    held kept lit built caught blew swam could would became grew hung led paid read sent shot slept spoke
    heard""".split()
)
_OTHER_FUNCTION_WORDS = frozenset(
    """i me mine myself we us ours ourselves you your he him himself she herself it itself they them
    themselves and or but so because if as than then when while where which who what how why there here
    not no n't is are am be been being has have having do does doing can will ca wo should might must 'm
    're 've 'll 'd go goes going get gets getting take takes taking see very really too also just even
    only all any each every both many much more most few several other another such own same one two three
    four five first last next again still ever never always now today tonight yesterday together back away
    like well quite everyone everybody everything someone something anything nothing finally later soon
    once""".split()
)
# True of nearly any album, so they say nothing about this one.
VAGUE = frozenset(
    """great good nice beautiful amazing awesome wonderful lovely pretty cool fun interesting big huge
    large small little new old local annual favorite best whole entire long special perfect happy excited
    exciting ready lot lots bunch time times day days year years week thing things way place places area
    people person man men woman women guy guys group picture pictures photo photos view views end start
    front top side part look looks looking different young""".split()
)
_NOT_CONTENT = DETERMINERS | PREPOSITIONS | IRREGULAR_PAST | _OTHER_FUNCTION_WORDS | VAGUE


def is_content(word: str) -> bool:
    """Return whether a word has three characters or more, and is neither a function word nor vague."""
    return word[0].isalpha() and len(word) > 2 and word not in _NOT_CONTENT


def is_past(word: str) -> bool:
    """Return whether a word looks like a verb in the past tense."""
    return word in IRREGULAR_PAST or (len(word) > 4 and word.endswith("ed"))


def stem(word: str) -> str:
    """Return a word without its ending, so that dance, dances, danced and dancing match."""
    for ending in ("ing", "ed", "es", "s", "e"):
        if word.endswith(ending) and len(word) - len(ending) >= 3:
            return word.removesuffix(ending)
    return word


def stems(text: str) -> set[str]:
    """Return the stems of a text's content words."""
    return {stem(word) for word in text.split() if is_content(word)}
