# `python run.py docs` builds this into site/. The pages and the menu come from manual/hooks.py.
site_name: Serried
strict: true
use_directory_urls: false  # So that it can be read from the disk.
hooks: [manual/hooks.py]
plugins: [search]

validation:
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn
not_in_nav: |
  *

theme:
  name: readthedocs
  custom_dir: manual/theme
  highlightjs: false  # Pygments does it, so that no page needs a network.
  navigation_depth: 2
extra_css: [serried.css, code.css]

markdown_extensions:
  - attr_list
  - tables
  - pymdownx.highlight
  - pymdownx.superfences
  - toc:
      permalink: true
      # Anchors as a forge makes them.
      slugify: !!python/object/apply:pymdownx.slugs.slugify {kwds: {case: lower}}
