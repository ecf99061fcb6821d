"""Stop words and stems, also of words that were typed without their accents."""

from __future__ import annotations

import re
from collections.abc import Iterator

from tantivy import Filter, TextAnalyzerBuilder, Tokenizer

from .letters import unaccented, with_digraphs

_BUILT_IN_STOP_WORDS = (
    "danish dutch finnish french german hungarian italian norwegian portuguese russian spanish swedish"
)
# tantivy's own English list has 33 words, and lacks those that questions are made of.
_ENGLISH_STOP_WORDS = """
    a an the this that these those some any each every all both few more most other such no nor not only own same
    i me my myself we us our ours ourselves you your yours yourself yourselves he him his himself she her hers herself
    it its itself they them their theirs themselves what which who whom whose when where why how
    am is are was were be been being have has had having do does did doing can could will would shall should may might
    must and but if or because as until while than so too very just then once here there again further also now
    of at by for with about against between into through during before after above below to from up down in out on off
    over under s t d ll m re ve don doesn didn isn aren wasn weren hasn haven hadn couldn wouldn shouldn
"""
_ENGLISH = frozenset(_ENGLISH_STOP_WORDS.split())
# Common endings that a stemmer knows only with their accents.
_ACCENTED_ENDINGS = {
    "french": "ée ées ité ités ière ières ièrement èrent ément éments",
    "hungarian": """ról ről ból ből tól től nál nél ért ként höz ök ön öt ünk ük jük ák ék át ét án én át ája éje
        ában ében ába ébe ára ére ának ének ával ével ához éhez áról éről ából éből ától étől ánál énél áért
        ákat éket ákban ékben áknak éknek ákkal ékkel ákra ékre ákról ákból ám ád ánk áink ái éi áját éjét ját jét""",
    "italian": "ità erà irà erò irò",
    "portuguese": "ção ções ência ências ância ável ível ança anças ará erá irá arão erão irão ávamos íamos",
    "romanian": """ează ească eşte eşti ăm ând ându aţi eţi iţi aţie aţia aţiei aţii aţiile aţiilor ţiune ţiuni
        ităţi ităţii ităţile ităţilor ător ătoare ători""",
    "spanish": "ación ución ía ías ían íamos ió ará arán arás aré erá erán erás eré irá irán irás iré ábamos áis éis",
}
_UMLAUT = re.compile(r"ae|oe|(?<![aeq])ue")
# The stemmer misses these: "cartões" is the plural of "cartão", and "disponíveis" of "disponível".
_PORTUGUESE_PLURAL = re.compile(r"(?<=..)(?:oes|veis)\Z")
_TURKISH_FRONT, _TURKISH_BACK = str.maketrans("uog", "üöğ"), str.maketrans("ig", "ığ")
_TURKISH_PAST = re.compile(r"(?<=m[iıuü])s")


def without_digraphs(word: str) -> str:
    """A German word with "u" for "ue" and so on, wherever that may stand for an umlaut."""
    return _UMLAUT.sub(lambda pair: pair[0][0], word)


class Stemmer:
    """The stop words and the stemmer of one language. It takes words in lower case."""

    def __init__(self, language: str) -> None:
        self._language = language
        stemmer, stop_words = TextAnalyzerBuilder(Tokenizer.raw()), TextAnalyzerBuilder(Tokenizer.raw())
        if language != "none":
            stemmer = stemmer.filter(Filter.stemmer(language))
        if language in _BUILT_IN_STOP_WORDS.split():
            stop_words = stop_words.filter(Filter.stopword(language))
        self._stemmer, self._stop_words = stemmer.build(), stop_words.build()
        self._endings = {unaccented(ending): ending for ending in _ACCENTED_ENDINGS.get(language, "").split()}

    def is_stop_word(self, word: str) -> bool:
        return word in _ENGLISH if self._language == "english" else not self._stop_words.analyze(word)

    def stems(self, word: str) -> list[str]:
        """The word's stems, without accents. Most words have one.

        The first is the same however the word's accents were typed. Any others are those of the word as it stands,
        which the stemmer gets right, and of its spelling with digraphs.
        """
        if self._language == "english" and word.isascii():
            return self._stemmer.analyze(word)
        stems = [self.plain_stem(unaccented(word)), self._stem(word)]
        if self._language not in ("hungarian", "turkish") and (spelled := with_digraphs(word)) != unaccented(word):
            stems.append(self.plain_stem(spelled))
        if self._language == "turkish":
            # This stemmer takes the end of a bare noun for a suffix: "ürünler" gives "ürün", but "ürün" gives "ür".
            stems.append(self.plain_stem(stems[0]))
        return list(dict.fromkeys(stems))

    def plain_stem(self, word: str) -> str:
        """The stem of a word without accents: the shortest of those that its likely spellings give."""
        if self._language == "portuguese":
            word = _PORTUGUESE_PLURAL.sub(lambda plural: "vel" if plural[0] == "veis" else "ao", word)
        return min(map(self._stem, self._spellings(word)), key=len)

    def _stem(self, word: str) -> str:
        return unaccented("".join(self._stemmer.analyze(word))) or word

    def _spellings(self, word: str) -> Iterator[str]:
        yield word
        if self._endings:
            for size in range(2, min(len(word) - 1, 10)):
                if ending := self._endings.get(word[-size:]):
                    yield word[:-size] + ending
        elif self._language == "arabic" and word.endswith("\u0647"):
            yield word[:-1] + "\u0629"
        elif self._language == "german":
            yield without_digraphs(word)
        elif self._language == "turkish":
            # A suffix is only removed if its vowels are of the same kind as the stem's.
            for vowels in (_TURKISH_FRONT, _TURKISH_BACK):
                yield _TURKISH_PAST.sub("ş", word.translate(vowels))
