"""Sphinx's settings; `make docs` builds the manual."""

from importlib import metadata

project = "skepistasis"
release = metadata.version(project)
extensions = ["myst_parser", "sphinx.ext.autodoc", "numpydoc"]
html_theme = "furo"
html_show_copyright = False
highlight_language = "none"
myst_heading_anchors = 3
autodoc_typehints = "none"
default_role = "literal"
numpydoc_show_class_members = False
autodoc_default_options = {
    "members": True,
    "inherited-members": "BaseEstimator, _MetadataRequester, _SetOutputMixin, tuple",
    # scikit-learn's own plumbing, whose docstrings point into its manual.
    "exclude-members": "set_fit_request, set_score_request, set_inverse_transform_request",
}
