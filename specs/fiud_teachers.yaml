# Does the teacher matter? The variants share the factors, the gaze model and stage 1.
extends: fiud.yaml
baselines: []
ablate:
  vary:
    teacher: [lightgbm, catboost]
  seeds: [42, 123, 456]
