"""chart.py RATE: draw totals.csv in euros, as chart.png. RATE is euros for a dollar."""

import csv
import sys
from pathlib import Path

from PIL import Image, ImageDraw

rate = float(sys.argv[1])
euros = {region: float(dollars) * rate for region, dollars in csv.reader(Path("totals.csv").read_text().splitlines())}

image = Image.new("RGB", (720, 70 + 40 * len(euros)), "white")
draw = ImageDraw.Draw(image)
draw.text((20, 16), f"Sales by region, in euros at {rate:g}", "black", font_size=20)
for row, (region, amount) in enumerate(euros.items()):
    top, right = 60 + 40 * row, 160 + 440 * max(amount, 0) / max(1, *euros.values())
    draw.text((20, top + 5), region[:16], "black", font_size=16)
    draw.rectangle((160, top, right, top + 28), "steelblue")
    draw.text((right + 8, top + 5), f"{amount:,.0f}", "black", font_size=16)
image.save("chart.png")
print(", ".join(f"{region}: {amount:,.2f} euros" for region, amount in euros.items()))
