"""The marker as a one-page PDF, at its true size."""

from pathlib import Path

import numpy as np

from ego_forecast_ros.head.marker import marker_cells
from ego_forecast_ros.support.files import refuse_existing, replacing

PT_PER_M = 72 / 0.0254  # PDF measures in points, from the page's bottom left corner
MIN_PAGE_M = (0.210, 0.279)  # fits both A4 and US Letter
MARGIN_FRACTION = 0.2  # of the marker's side: the white border that detection needs
CAPTION_HEIGHT_M = 0.05
CAPTION_LEFT_PT = 40
CAPTION_BASELINE_PT = 70  # of its first line
FONT_SIZE_PT = 10
LINE_SPACING_PT = 14


def write_sheet(path: Path, dictionary: str, marker_id: int, size_m: float) -> None:
    cells = marker_cells(dictionary, marker_id)
    refuse_existing(path)
    with_margin_m = size_m * (1 + 2 * MARGIN_FRACTION)
    page_m = np.maximum(MIN_PAGE_M, (with_margin_m, with_margin_m + CAPTION_HEIGHT_M))
    width_pt, height_pt = PT_PER_M * page_m
    caption = [
        f"{dictionary}, id {marker_id}. Print at 100%: the black square's side must be {1000 * size_m:g} mm.",
        "Its centre is the origin: x to the right, y up the page, z out of the paper.",
    ]
    operators = _draw_marker(cells, size_m * PT_PER_M, width_pt, height_pt) + _draw_caption(caption)
    with replacing(path) as file:
        file.write(_one_page_pdf("\n".join(operators), width_pt, height_pt))


def _draw_marker(cells: np.ndarray, side_pt: float, page_width_pt: float, page_height_pt: float) -> list[str]:
    """Return the PDF operators that fill the black cells, centred on the page."""
    cell_pt = side_pt / len(cells)
    left_pt = (page_width_pt - side_pt) / 2
    top_pt = (page_height_pt + side_pt) / 2
    rectangles = []
    for row, column in np.argwhere(cells == 0):
        x_pt = left_pt + column * cell_pt
        y_pt = top_pt - (row + 1) * cell_pt
        rectangles.append(f"{x_pt:.3f} {y_pt:.3f} {cell_pt:.3f} {cell_pt:.3f} re")
    return [*rectangles, "f"]


def _draw_caption(lines: list[str]) -> list[str]:
    operators = []
    for index, line in enumerate(lines):
        baseline_pt = CAPTION_BASELINE_PT - index * LINE_SPACING_PT
        operators.append(f"BT /F {FONT_SIZE_PT} Tf {CAPTION_LEFT_PT} {baseline_pt} Td ({line}) Tj ET")
    return operators


def _one_page_pdf(content: str, width_pt: float, height_pt: float) -> bytes:
    """A PDF is numbered objects, a table of their byte offsets, and a trailer that points to the table."""
    objects = [
        "<< /Type /Catalog /Pages 2 0 R /ViewerPreferences << /PrintScaling /None >> >>",
        "<< /Type /Pages /Kids [3 0 R] /Count 1 >>",
        f"<< /Type /Page /Parent 2 0 R /MediaBox [0 0 {width_pt:.3f} {height_pt:.3f}] /Contents 4 0 R"
        " /Resources << /Font << /F << /Type /Font /Subtype /Type1 /BaseFont /Helvetica >> >> >> >>",
        f"<< /Length {len(content)} >>\nstream\n{content}\nendstream",
    ]
    body = "%PDF-1.6\n"
    offsets = f"xref\n0 {len(objects) + 1}\n0000000000 65535 f \n"
    for number, definition in enumerate(objects, start=1):
        offsets += f"{len(body):010d} 00000 n \n"
        body += f"{number} 0 obj\n{definition}\nendobj\n"
    trailer = f"trailer\n<< /Size {len(objects) + 1} /Root 1 0 R >>\nstartxref\n{len(body)}\n%%EOF\n"
    return (body + offsets + trailer).encode("ascii")
