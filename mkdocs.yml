site_name: xshrink
theme:
  name: readthedocs
nav:
  - Getting started: index.md
  - Choosing a method: choosing.md
  - Data:
      - formats.md
      - preparing.md
      - stores.md
      - exporting.md
      - plots.md
  - Methods:
      - mathematics.md
      - stein.md
      - differential-expression.md
      - networks.md
      - covariance-targets.md
      - empirical-null.md
      - information.md
      - accuracy.md
      - classifiers.md
      - clustering.md
  - Reference:
      - from-r.md
      - clusters.md
      - performance.md
      - api.md
      - architecture.md
validation:
  omitted_files: warn
  anchors: warn
markdown_extensions:
  - pymdownx.arithmatex: {generic: true}
extra_javascript:
  - https://cdn.jsdelivr.net/npm/mathjax@3/es5/tex-mml-chtml.js
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options: {docstring_style: numpy, show_root_heading: true, show_root_full_path: false, show_source: false, heading_level: 3}
