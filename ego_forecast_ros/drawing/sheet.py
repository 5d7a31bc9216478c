"""The marker as a one-page PDF, at its true size."""

from pathlib import Path

import numpy as np

from ego_forecast_ros.head.marker import marker_cells
from ego_forecast_ros.support.files import refuse_existing, replacing

POINTS_PER_M = 72 / 0.0254
PAGE_M = (0.210, 0.279)  # fits both A4 and US Letter
MARGIN_SHARE, CAPTION_M = 0.2, 0.05


def write_sheet(path: Path, dictionary: str, marker_id: int, size_m: float) -> None:
    cells = marker_cells(dictionary, marker_id)
    refuse_existing(path)
    with_margin_m = size_m * (1 + 2 * MARGIN_SHARE)
    width, height = POINTS_PER_M * np.maximum(PAGE_M, (with_margin_m, with_margin_m + CAPTION_M))
    side = size_m * POINTS_PER_M
    cell, left, top = side / len(cells), (width - side) / 2, (height + side) / 2
    squares = [
        f"{left + x * cell:.3f} {top - (y + 1) * cell:.3f} {cell:.3f} {cell:.3f} re" for y, x in np.argwhere(cells == 0)
    ]
    caption = (
        f"{dictionary}, id {marker_id}. Print at 100%: the black square's side must be {1000 * size_m:g} mm.",
        "Its centre is the origin: x to the right, y up the page, z out of the paper.",
    )
    text = [f"BT /F 10 Tf 40 {70 - 14 * n} Td ({line}) Tj ET" for n, line in enumerate(caption)]
    drawing = "\n".join([*squares, "f", *text])
    objects = [
        "<< /Type /Catalog /Pages 2 0 R /ViewerPreferences << /PrintScaling /None >> >>",
        "<< /Type /Pages /Kids [3 0 R] /Count 1 >>",
        f"<< /Type /Page /Parent 2 0 R /MediaBox [0 0 {width:.3f} {height:.3f}] /Contents 4 0 R"
        " /Resources << /Font << /F << /Type /Font /Subtype /Type1 /BaseFont /Helvetica >> >> >> >>",
        f"<< /Length {len(drawing)} >>\nstream\n{drawing}\nendstream",
    ]
    body, index = "%PDF-1.6\n", f"xref\n0 {len(objects) + 1}\n0000000000 65535 f \n"
    for number, content in enumerate(objects, start=1):
        index += f"{len(body):010d} 00000 n \n"
        body += f"{number} 0 obj\n{content}\nendobj\n"
    trailer = f"trailer\n<< /Size {len(objects) + 1} /Root 1 0 R >>\nstartxref\n{len(body)}\n%%EOF\n"
    with replacing(path) as file:
        file.write((body + index + trailer).encode("ascii"))
