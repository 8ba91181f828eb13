"""Sphinx's settings. ``make docs`` builds the site in build/docs."""

import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parent))

from generate import write_pages

project = html_title = "neucb"
extensions = ["myst_parser", "sphinx.ext.autodoc"]
myst_heading_anchors = 3
autodoc_member_order = "bysource"
autodoc_typehints = "none"
html_theme = "furo"
html_show_copyright = False
html_static_path, html_css_files = ["site.css"], ["site.css"]

write_pages(Path(__file__).with_name("generated"))
