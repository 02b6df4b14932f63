"""The course opens in a repository browser, in JupyterLab and on Colab."""

import json
import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
LESSONS = sorted(ROOT.glob("notebooks/*.ipynb"))
PAGES = [
    page
    for folder in (".", "notebooks", "notebooks/solutions", "docs", "docs/guide", "docs/edition")
    for page in sorted((ROOT / folder).glob("*.md"))
]
COLAB = """\
# Only for Google Colab: upload the project as gemm-tiers.zip, or put its git+https URL below.
import sys

if "google.colab" in sys.modules:
    %pip install --quiet "gemm-tiers[learn,distributed] @ file:///content/gemm-tiers.zip"\
"""


def cells(lesson, kind):
    found = json.loads(lesson.read_text("utf-8"))["cells"]
    return ["".join(cell["source"]) for cell in found if cell["cell_type"] == kind]


@pytest.mark.parametrize("lesson", LESSONS, ids=lambda path: path.stem)
def test_the_first_code_cell_sets_up_colab(lesson):
    assert cells(lesson, "code")[0] == COLAB


def test_every_link_leads_to_a_file_of_the_clone():
    texts = {page: page.read_text("utf-8") for page in PAGES}
    texts |= {lesson: "\n".join(cells(lesson, "markdown")) for lesson in LESSONS}
    links = [
        (file.parent / link).resolve()
        for file, text in texts.items()
        for link in re.findall(r"\]\(([\w./-]+\.\w+)[#)]", text)
    ]
    assert links
    # docs/lessons exists only after the site has been built.
    assert not [
        x for x in links if not x.exists() or x.is_relative_to(ROOT.resolve() / "docs/lessons")
    ]
