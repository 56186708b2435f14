# How much future helps? The paper's Table 1, scaled down.
extends: ego.yaml
ablate:
  vary:
    mask.horizon: [0, 1, 3, 6]
  seeds: [42, 123, 456]
