# `make docs` builds the site into site/.
site_name: batch_rl
use_directory_urls: false  # So that it opens from a folder too.
theme:
  name: readthedocs
  navigation_depth: 2
hooks: [docs/tools/hooks.py]
exclude_docs: tools/
validation:
  anchors: warn
  omitted_files: warn
markdown_extensions:
  - pymdownx.superfences:
      custom_fences:
        - name: math
          class: arithmatex
          format: !!python/object/apply:pymdownx.arithmatex.arithmatex_fenced_format
            kwds: {mode: generic}
extra_javascript: [https://cdnjs.cloudflare.com/ajax/libs/mathjax/3.2.2/es5/tex-chtml.js]

nav:
  - index.md
  - Start:
      - tutorial.md
      - demo.md
      - cql.md
      - glossary.md
  - Guides:
      - reproduce.md
      - own-game.md
      - own-data.md
      - tables.md
      - selection.md
      - extending.md
      - multi-game.md
      - python.md
      - continuous.md
      - migrating.md
  - Results:
      - minatar.md
      - atari.md
      - d4rl.md
      - performance.md
  - Topics:
      - agents.md
      - continuous-cql.md
      - data.md
      - recording.md
      - tapes.md
      - gin.md
      - runs.md
      - evaluate.md
      - report.md
      - sweep.md
      - speed.md
      - memory.md
      - data-format.md
      - architecture.md
  - Reference:
      - reference/commands.md
      - reference/settings.md
      - reference/python.md
