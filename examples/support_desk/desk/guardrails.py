"""Keeps card numbers out of the model's requests, the stored conversation and the traces."""

from airwing.workers import Redact

GAP = r"[\s\u2010-\u2015-]{0,3}"  # spaces, dashes or nothing

# A number needs a card's first digits, length and grouping, so most order, phone and tracking numbers stay.
# There is no checksum, since a card number with a typo gives nearly as much away.
CARD = rf"""(?x) (?<!\d) (?:
    (?:2[2-7]|[3-6]\d)\d\d (?:{GAP}\d{{4}}){{3}} (?:{GAP}\d{{3,4}})?  # 4-4-4-4, and a longer card's end or a CVC
    | 3\d{{3}} {GAP}\d{{6}} {GAP}\d{{4,5}}                            # American Express and Diners Club
    | 3[47]\d\d (?:{GAP}\d{{4}}){{2}} {GAP}\d{{3}}                    # American Express, typed in fours
) (?!\d)"""

redact_cards = Redact({"card": CARD})
