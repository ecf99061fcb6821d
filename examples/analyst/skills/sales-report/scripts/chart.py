"""chart.py RATE: draw totals.csv in euros, as chart.png. RATE is euros for a dollar."""

import csv
import sys
import unicodedata
from pathlib import Path

from PIL import Image, ImageDraw, ImageFont

rate = float(sys.argv[1])
euros = {region: float(dollars) * rate for region, dollars in csv.reader(Path("totals.csv").read_text().splitlines())}

try:
    font, labels = ImageFont.truetype("DejaVuSans.ttf", 16), list(euros)
except OSError:  # Pillow's own font draws a box for a letter with an accent
    font = ImageFont.load_default(16)
    labels = ["".join(c for c in unicodedata.normalize("NFKD", name) if not unicodedata.combining(c)) for name in euros]
left = max(160, 32 + int(max(map(font.getlength, labels))))

image = Image.new("RGB", (left + 600, 70 + 40 * len(euros)), "white")
draw = ImageDraw.Draw(image)
draw.text((20, 16), f"Sales by region, in euros at {rate:g}", "black", font.font_variant(size=20))
for row, (label, amount) in enumerate(zip(labels, euros.values(), strict=True)):
    top, right = 60 + 40 * row, left + 440 * max(amount, 0) / max(1, *euros.values())
    draw.text((20, top + 5), label, "black", font)
    draw.rectangle((left, top, right, top + 28), "steelblue")
    draw.text((right + 8, top + 5), f"{amount:,.0f}", "black", font)
image.save("chart.png")
print(", ".join(f"{region}: {amount:,.2f} euros" for region, amount in euros.items()))
