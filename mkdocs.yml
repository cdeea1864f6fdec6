site_name: jbea
site_description: Convergence rates and ergodicity of evolution strategies and samplers
use_directory_urls: false  # so that the site can be read from a folder, without a server

theme:
  name: readthedocs
  highlightjs: false  # it would load from the network; Pygments colours the code instead

nav:
  - index.md
  - Tutorial: tutorial.md
  - How to choose: choosing.md
  - Measure an algorithm:
      - Convergence rate: rate.md
      - Running time: runtime.md
      - Benchmark study: benchmark.md
      - Hitting time: hitting-time.md
      - Lyapunov exponent: lyapunov-exponent.md
      - Ergodicity: ergodicity.md
      - Geometric rate: geometric-rate.md
      - Mixing time: mixing.md
      - Does it keep its target?: check-target.md
      - Gradients, sweeps and tuning: what-if.md
  - Fit and minimize:
      - fit.md
      - sample.md
      - tables.md
      - minimize.md
  - Algorithms:
      - samplers.md
      - numpyro.md
      - evosax.md
      - interface.md
  - Running jbea:
      - command-line.md
      - Results: results.md
      - What is checked: checks.md
      - Statuses: statuses.md
      - Scaling: scaling.md
      - Limits: limits.md
  - Reference:
      - Index: reference/README.md
      - reference/analyses.md
      - reference/fitting.md
      - reference/kernels.md
      - reference/es.md
      - reference/mcmc.md
      - reference/bea.md
      - reference/interop.md
      - reference/results.md
  - Background:
      - benchmarks.md
      - architecture.md
      - Sources: sources.md

exclude_docs: |
  *.py
  __pycache__/

validation:
  omitted_files: warn
  absolute_links: warn
  anchors: warn

markdown_extensions:
  - pymdownx.highlight:
      noclasses: true
  - pymdownx.superfences

hooks:
  - docs/result_classes.py

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [.]
          options:
            extensions: [docs/docstring_layout.py]
            docstring_section_style: list
            docstring_options:
              warn_unknown_params: false  # several arguments may share one entry
              warn_missing_types: false
            filters: ["!^_"]
            members_order: source
            merge_init_into_class: true
            separate_signature: true
            show_signature_annotations: true
            signature_crossrefs: true
            show_bases: false
            show_root_heading: true
            show_source: false
