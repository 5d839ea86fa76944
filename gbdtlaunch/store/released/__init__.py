"""Reads what earlier releases stored, in today's terms. Each function takes plain stored values.

A field that a release lacked is not listed here if its default says all there is to say. These
cases need a higher layer, or run on the instances, and so are handled where the content is used:

- The uncorrected thresholds of a built-in model: `models.loading.open_booster`.
- A SageMaker result without a model, or with load times that include the image pull: `Result` in
  `backends.sagemaker.monitoring.results`.
- Target encodings without a sketch of their rows: `runs.lineage`.
- Saved parameters that their objective ignores: `config.relevance.drop_unused_settings`.
- Checkpoints, and models without stored answers or metrics: `runtime`.
"""
