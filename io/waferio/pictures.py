"""Pictures for pages that need no other file."""

import base64
from io import BytesIO

from matplotlib.figure import Figure


def as_data_url(figure: Figure, dpi: int = 100) -> str:
    image = BytesIO()
    figure.savefig(image, format="png", dpi=dpi)
    return "data:image/png;base64," + base64.b64encode(image.getvalue()).decode()
