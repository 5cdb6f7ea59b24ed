# `make docs` builds the manual into site/. docs/README.md lists the same pages, in the same order.
site_name: jaxsim
site_description: A multi-agent driving simulator for reinforcement learning, on JAX
strict: true
use_directory_urls: false  # so that the site also opens from a folder, with no server
hooks: [.ci/mkdocs_hook.py]

validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

theme:
  name: material
  font: false  # the theme's fonts come from another host
  icon:
    logo: material/car-side
  palette:
    - media: "(prefers-color-scheme: light)"
      scheme: default
      primary: blue grey
    - media: "(prefers-color-scheme: dark)"
      scheme: slate
      primary: blue grey
  features: [content.code.copy, navigation.footer, navigation.sections, search.highlight]

markdown_extensions:
  - pymdownx.highlight
  - pymdownx.superfences
  - toc:
      permalink: true

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [.]
          options:
            allow_inspection: false  # it reads the source, and imports nothing
            docstring_style: null
            filters: ["!^_"]
            inherited_members: true
            members_order: source
            merge_init_into_class: true
            separate_signature: true
            show_bases: false
            show_if_no_docstring: true
            show_root_full_path: false
            show_root_heading: true
            show_signature_annotations: true
            show_source: false
            show_symbol_type_heading: true

nav:
  - The manual: README.md
  - getting-started.md
  - Guides:
      - guides/train-on-a-map.md
      - guides/train-on-logs.md
      - guides/test-a-planner.md
      - guides/your-own-parts.md
      - Use a GPU: guides/use-a-gpu.md
      - guides/coming-from-smarts.md
  - Explanations:
      - explanations/architecture.md
      - explanations/simulation.md
      - explanations/xla.md
      - explanations/driver.md
      - Speed: explanations/speed.md
      - explanations/validation.md
      - explanations/policy-scores.md
      - explanations/reliability.md
      - explanations/cases.md
  - Reference:
      - Environments:
          - reference/environments.md
          - reference/scenarios.md
          - reference/missions.md
          - reference/decisions.md
          - reference/adapters.md
      - Maps:
          - reference/maps.md
          - reference/opendrive.md
          - reference/lanelets.md
          - reference/osm.md
      - Observations and actions:
          - reference/observations.md
          - reference/camera.md
          - reference/front-camera.md
          - reference/lidar.md
          - reference/lane-view.md
          - reference/entities.md
          - reference/actions.md
          - reference/dynamics.md
      - Traffic:
          - reference/traffic.md
          - reference/demand.md
          - reference/replay.md
          - reference/parts.md
      - Driving logs:
          - reference/logs.md
          - reference/log-formats.md
          - reference/log-tables.md
          - reference/log-maps.md
      - Safety tests:
          - reference/safety.md
          - reference/scripts.md
          - reference/openscenario.md
      - Training and evaluation:
          - reference/training.md
          - reference/evaluation.md
          - reference/watching.md
          - reference/extending.md
          - reference/batches.md
          - reference/devices.md
          - reference/export.md
      - The package:
          - reference/api.md
          - reference/limits.md
          - reference/formats.md
  - Python API: []  # the hook makes these pages
